// Long-polls the page's panels. Each response is the current state, so updates never queue.

import { $, cellUrl, selectAll, updateText } from "./common.js";
import { flagNewerRecord, getSubject } from "./part.js";

const DISCONNECT_TIMEOUT_MS = 3500;
const ALWAYS_ENABLED_ACTIONS = ["disarm"];

const panels = new Map(selectAll("[data-panel]").map((panel) => [panel.dataset.panel, panel]));
const digests = new Map();
let lastUpdate = { serverTime: Date.now() / 1000, receivedAt: performance.now() };
let isLoadingImages = false;
let configuration;

// The server's Unix time, in seconds, of the displayed state.
export const getPageTime = () => lastUpdate.serverTime;

export async function pollPanels() {
  refreshTimeIndicators();
  setInterval(refreshTimeIndicators, 500);
  for (let version = -1; ; ) {
    try {
      version = await fetchUpdate(version);
    } catch {
      version = -1;
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
    refreshTimeIndicators();
    while (document.hidden) {
      version = -1;
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

// Waits for a state newer than the version `after`, displays it, and resolves to its version.
async function fetchUpdate(after) {
  const query = new URLSearchParams({
    after,
    panels: [...panels.keys()],
    digests: [...digests].map((pair) => pair.join(":")),
    id: getSubject().part ?? "",
  });
  const response = await fetch(`${cellUrl}/live?${query}`, { signal: AbortSignal.timeout(8000) });
  if (response.status === 401) location.reload();
  if (response.status === 404) location.assign("/"); // The cell was renamed.
  if (!response.ok) throw new Error(response.statusText);
  const update = await response.json();
  lastUpdate = { serverTime: update.now, receivedAt: performance.now() };
  for (const [name, panel] of Object.entries(update.panels)) {
    (name === "cameras" ? replacePanelAfterLoad : replacePanel)(name, panel);
  }
  enableActions(update.allowed);
  // Another role has other controls. A reload would discard the result of a Stop.
  if (update.role !== $("[data-role]").dataset.role && $("#stop-result").hidden) location.reload();
  if (update.part) flagNewerRecord(update.part);
  if (update.configuration) applyConfiguration(update);
  return update.version;
}

function applyConfiguration(update) {
  const layout = $("[data-layout]")?.dataset.layout;
  // A reload would discard the result of a Stop.
  if (layout && layout !== update.layout && $("#stop-result").hidden) location.reload();
  if (configuration && configuration !== update.configuration) document.dispatchEvent(new Event("configurationchange"));
  configuration = update.configuration;
}

function replacePanel(name, { digest, html }) {
  const panel = panels.get(name);
  const selection = panel.value;
  panel.innerHTML = html;
  // If the selected recipe was removed, this selects none instead of another.
  if (panel instanceof HTMLSelectElement) panel.value = selection;
  digests.set(name, digest);
}

// Replacing an image before it is decoded would flicker.
async function replacePanelAfterLoad(name, { digest, html }) {
  if (isLoadingImages) return;
  isLoadingImages = true;
  const container = document.createElement("div");
  container.innerHTML = html;
  const outcomes = await Promise.allSettled([...container.querySelectorAll("img")].map((image) => image.decode()));
  isLoadingImages = false;
  if (outcomes.some((outcome) => outcome.status === "rejected")) return;
  panels.get(name).replaceChildren(...container.childNodes);
  digests.set(name, digest);
  refreshTimeIndicators();
}

function enableActions(actions) {
  for (const button of selectAll("[data-action]")) button.disabled = !actions.includes(button.dataset.action);
}

// Updates the connection warning, ages, dates and stale flags.
function refreshTimeIndicators() {
  const elapsedMs = performance.now() - lastUpdate.receivedAt;
  const now = lastUpdate.serverTime + elapsedMs / 1000;
  const isDisconnected = elapsedMs > DISCONNECT_TIMEOUT_MS;
  document.body.classList.toggle("disconnected", isDisconnected);
  $("#connection-warning").hidden = !isDisconnected;
  if (isDisconnected) {
    const warning = "This page is out of date, and Stop may not work: use the machine's emergency stop.";
    updateText($("#connection-warning"), `No connection to the console for ${formatDuration(elapsedMs / 1000)}. ${warning}`);
    enableActions(ALWAYS_ENABLED_ACTIONS);
  }
  for (const element of selectAll("[data-age-from]")) {
    const ageS = now - element.dataset.ageFrom;
    updateText(element, ageS < 3 ? "just now" : `${formatDuration(ageS)} ago`);
  }
  for (const element of selectAll("[data-timestamp]:empty")) {
    const style = element.dataset.style ?? "medium";
    const date = new Date(1000 * element.dataset.timestamp);
    element.textContent = date.toLocaleString([], { dateStyle: style, timeStyle: style });
  }
  for (const element of selectAll("[data-stale-at]")) element.classList.toggle("stale", now > element.dataset.staleAt);
}

function formatDuration(seconds) {
  const [unitS, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([unitS]) => seconds >= unitS) ?? [1, "s"];
  return `${Math.floor(seconds / unitS)} ${unit}`;
}

// The study pages. The server derives each step from the journal, so any browser can continue.

import { $, runUnlessPending, submitRequest } from "./common.js";

const MEASURING_POLL_INTERVAL_MS = 200;
const IDLE_POLL_INTERVAL_MS = 1000;
const TIMEOUT_MS = 10_000;

const getAttemptCount = (root) => Number(root.querySelector("#study-state").dataset.attemptCount);

async function planStudy(form) {
  const response = await submitRequest(location.pathname, Object.fromEntries(new FormData(form)));
  if (response) location.assign(`${location.pathname}/${response.study}`);
}

async function startTrial(form) {
  const payload = { attempt_count: getAttemptCount(document), reloaded: form.elements.reloaded.checked };
  if (await submitRequest(location.pathname, payload)) {
    Object.assign(form.querySelector("button"), { disabled: true, textContent: "Measuring…" });
    form.toggleAttribute("data-measuring", true);
  }
}

async function refreshStudy() {
  const response = await fetch(location.pathname, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (getAttemptCount(page) === getAttemptCount(document)) return;
  $("#study-state").replaceWith(page.querySelector("#study-state"));
  if (!$("[data-unfinished]")) $(".banner").hidden = true;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  event.preventDefault();
  runUnlessPending(form.querySelector("button"), () => (form.id === "study-plan" ? planStudy : startTrial)(form));
});

let refreshedAt = performance.now();
while ($("[data-unfinished]")) {
  await new Promise((resolve) => setTimeout(resolve, MEASURING_POLL_INTERVAL_MS));
  if (!$("[data-measuring]") && performance.now() - refreshedAt < IDLE_POLL_INTERVAL_MS) continue;
  refreshedAt = performance.now();
  await refreshStudy().catch(() => {}); // The header reports a lost connection.
}

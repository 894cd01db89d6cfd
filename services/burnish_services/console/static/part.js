// The part page. It changes only at the operator's request, so a form never moves to a newer run.

import { $, runUnlessPending, showToast, updateText } from "./common.js";
import { readUploads } from "./uploads.js";

const TIMEOUT_MS = 20_000;

export const getSubject = () => JSON.parse($("[data-subject]")?.dataset.subject ?? "{}");

// `current` has the part's `status` and `sequence` in the journal.
export function flagNewerRecord(current) {
  const isOutdated = current.sequence > (getSubject().sequence ?? 0);
  $("#part-status").classList.toggle("stale", isOutdated);
  $("#part-changed").hidden = !isOutdated;
  updateText($("#part-changed span"), `This part has a newer record. Its status is now ${current.status}.`);
}

async function reloadPart() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    $("main").replaceWith(page.querySelector("main"));
  } catch {
    showToast("The part's current record could not be loaded. Reload the page.", true);
  }
}

// `sendControl(action, fields)` resolves to null for a refusal.
export function attachPartControls(sendControl) {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    event.preventDefault();
    runUnlessPending(form.querySelector("button"), async () => {
      const uploads = await readUploads(form);
      if (!uploads) return;
      const fields = { ...Object.fromEntries(new FormData(form)), ...uploads, ...getSubject() };
      if (await sendControl(form.dataset.record, fields)) await reloadPart();
    });
  });
  document.addEventListener("click", (event) => {
    if (!event.target.matches("#part-changed button")) return;
    showToast("");
    runUnlessPending(event.target, reloadPart);
  });
}

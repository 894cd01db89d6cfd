// The recipe editor. Saving is enabled only while the preview matches the form's values.

import { $, cellUrl, postJson, runUnlessPending, selectAll, setMessage, showToast, submitRequest } from "./common.js";

const PREVIEW_DELAY_MS = 300;
const PREVIEW_TIMEOUT_MS = 40_000;
const PENDING_POLL_MS = 1000;

function attachRecipeForm(form) {
  const [preview, error, saveButton] = [$("#recipe-preview"), $("#recipe-error"), form.querySelector("button")];
  const nameField = form.elements.copy_name;
  let editCount = 0;
  let debounceTimer;

  const readEdit = () => ({
    name: form.dataset.name,
    revision: form.dataset.revision,
    limits: Object.fromEntries(selectAll("[data-limit]").map((field) => [field.dataset.limit, field.value])),
    copy_name: nameField?.value.trim() || null,
  });

  async function updatePreview() {
    const [requestedCount, edit] = [editCount, readEdit()];
    const { status, body } = await postJson(`${cellUrl}/recipe/preview`, edit, AbortSignal.timeout(PREVIEW_TIMEOUT_MS))
      .catch(() => ({ body: { refused: "No response from the console. Edit a field to try again." } }));
    if (requestedCount !== editCount) return;
    error.hidden = status === 200;
    setMessage(error, body.refused ?? "");
    if (status !== 200) return;
    preview.innerHTML = body.html;
    preview.classList.remove("unmatched");
    if (saveButton) saveButton.disabled = !(nameField ? edit.copy_name : body.change_count);
  }

  async function saveRecipe() {
    if (!form.reportValidity()) return;
    const response = await submitRequest(`${cellUrl}/recipe/save`, { ...readEdit(), reason: form.elements.reason.value });
    if (response) location.assign(`${cellUrl}/recipe?${new URLSearchParams({ name: response.name, saved: 1 })}`);
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    if (event.target.name === "reason") return;
    editCount++;
    preview.classList.add("unmatched");
    if (saveButton) saveButton.disabled = true;
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(updatePreview, PREVIEW_DELAY_MS);
  });
  saveButton?.addEventListener("click", () => runUnlessPending(saveButton, saveRecipe));
  updatePreview();
}

// Replaces the notice once the services have applied the recipe, without disturbing the form.
async function pollPending(notice) {
  const page = await fetch(location.href).then((response) => response.ok && response.text()).catch(() => null);
  if (page && !new DOMParser().parseFromString(page, "text/html").querySelector("#pending")) {
    notice.textContent = "Saved, and in force.";
    notice.classList.add("applied");
  } else setTimeout(() => pollPending(notice), PENDING_POLL_MS);
}

const pageUrl = new URL(location);
if (pageUrl.searchParams.has("saved")) {
  pageUrl.searchParams.delete("saved");
  history.replaceState(null, "", pageUrl);
  showToast("The recipe is saved.");
}
if ($("#recipe")) attachRecipeForm($("#recipe"));
if ($("#pending")) pollPending($("#pending"));

// Entry point: attaches the controls. The server renders all HTML, and escapes user input.

import { $, cellUrl, runUnlessPending, selectAll, showToast, submitRequest } from "./common.js";
import { getPageTime, pollPanels } from "./panels.js";
import { attachPartControls } from "./part.js";
import { attachSprayForm } from "./spray.js";
import { attachStop } from "./stop.js";

const readFields = (form) => (form ? Object.fromEntries(new FormData(form)) : {});
const sendControl = (action, fields) =>
  submitRequest(`${cellUrl}/${fields?.files ? "upload" : "control"}`, { ...fields, action, page_time: getPageTime() });

function onSubmit(form, handler) {
  form?.addEventListener("submit", (event) => {
    event.preventDefault();
    runUnlessPending(form.querySelector("button"), () => handler(form));
  });
}

async function logIn(form) {
  if (await submitRequest("/login", readFields(form))) location.reload();
}

attachStop($("#stop"));
$("#toast").addEventListener("click", () => showToast(""));
// An error toast may cover the form that is being corrected.
document.addEventListener("input", () => $("#toast.error") && showToast(""));
$("#log-out")?.addEventListener("click", async () => (await submitRequest("/logout", {})) && location.assign("/"));

for (const button of selectAll("[data-action]")) {
  const { action } = button.dataset;
  button.addEventListener("click", () =>
    runUnlessPending(button, async () => {
      const response = await sendControl(action, readFields(button.form));
      if (response && ["start", "dry-run"].includes(action)) button.form.elements.part.value = "";
    }),
  );
}

// A barcode scanner sends Enter after the code, which must not start a job.
$("#job")?.addEventListener("submit", (event) => event.preventDefault());
onSubmit($("#login"), logIn);
if ($("[data-subject]")) attachPartControls(sendControl);

// The demo's URL has the credentials in its fragment, which browsers do not send to the server.
const credentials = new URLSearchParams(location.hash.slice(1));
if (credentials.has("password")) {
  history.replaceState(null, "", location.pathname);
  if ($("#login")) {
    for (const name of ["name", "password"]) $("#login").elements[name].value = credentials.get(name);
    logIn($("#login"));
  }
}

if ($("#spray")) attachSprayForm($("#spray"));
if (cellUrl) pollPanels();

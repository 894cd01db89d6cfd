// DOM helpers, JSON requests, and the toast that shows their results.

export const cellUrl = document.body.dataset.cellUrl;
export const $ = (selector) => document.querySelector(selector);
export const selectAll = (selector) => [...document.querySelectorAll(selector)];

const REQUEST_TIMEOUT_MS = 40_000;
let toastTimer;

// Shows the message's spans in backticks as code.
export function setMessage(element, message) {
  const createCode = (text) => Object.assign(document.createElement("code"), { textContent: text });
  element.replaceChildren(...message.split(/`([^`\n]+)`/).map((text, index) => (index % 2 ? createCode(text) : text)));
}

// An error stays until it is tapped or replaced, or a field is edited.
export function showToast(text, isError = false) {
  const toast = $("#toast");
  setMessage(toast, text);
  toast.hidden = !text;
  toast.classList.toggle("error", isError);
  clearTimeout(toastTimer);
  if (!isError) toastTimer = setTimeout(() => (toast.hidden = true), 2500 + 50 * text.length);
}

// Assigning identical text would make a screen reader repeat an alert.
export function updateText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Resolves to the HTTP status and the parsed response body.
export async function postJson(url, payload, signal) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(payload), signal });
  return { status: response.status, body: await response.json() };
}

// Resolves to the response body, or to null after showing the error in the toast.
export async function submitRequest(url, payload) {
  try {
    const { status, body } = await postJson(url, payload, AbortSignal.timeout(REQUEST_TIMEOUT_MS));
    if (status !== 200) {
      showToast(body.refused, true);
      return null;
    }
    if (body.message || $("#toast.error")) showToast(body.message ?? "");
    return body;
  } catch {
    showToast("No response from the console. The request may have been executed: check before you repeat it.", true);
    return null;
  }
}

// Ignores further presses of `button` until `handler` has finished.
export async function runUnlessPending(button, handler) {
  if (button.classList.contains("sending")) return;
  button.classList.add("sending");
  try {
    await handler();
  } finally {
    button.classList.remove("sending");
  }
}

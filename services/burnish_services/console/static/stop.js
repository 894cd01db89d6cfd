// The Stop button. Its result has a dedicated element, which no other message replaces.

import { $, postJson } from "./common.js";

const CONFIRMATION_TIMEOUT_MS = 900;
const CONFIRMATION_DISPLAY_MS = 5000;
const UNCONFIRMED = "Stop NOT confirmed: no response from the console. Use the emergency stop.";

const result = $("#stop-result");
let pressCount = 0;
let timer;

function showResult(text, state) {
  clearTimeout(timer);
  result.textContent = text;
  result.className = state;
  result.hidden = false;
  if (state === "confirmed") timer = setTimeout(() => (result.hidden = true), CONFIRMATION_DISPLAY_MS);
}

// The request is never aborted: a slow server must still receive it, and its response still counts.
async function sendStop() {
  const request = postJson("/stop", {});
  const pressIndex = ++pressCount;
  showResult("Stopping…", "pending");
  timer = setTimeout(() => showResult(UNCONFIRMED, "unconfirmed"), CONFIRMATION_TIMEOUT_MS);
  const { status, body } = await request.catch(() => ({ body: { refused: UNCONFIRMED } }));
  if (pressIndex !== pressCount) return;
  if (status === 200) showResult(body.message, "confirmed");
  else if (status > 400) showResult(`Stop was NOT sent: ${body.refused}. Use the emergency stop.`, "unconfirmed");
  else showResult(body.refused, "unconfirmed");
}

export function attachStop(button) {
  // Acts on the press, so that a finger that slides off the button still stops the cell.
  button.addEventListener("pointerdown", () => button.disabled || sendStop());
  button.addEventListener("click", (event) => event.detail === 0 && sendStop());
  result.addEventListener("click", () => (result.hidden = true));
}

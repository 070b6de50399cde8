// "Verify now", drawn by the same module as on the relay's pages.

import { VerificationView } from "/web/shared/verification.js";

const button = document.querySelector("#verify");
const hint = (phase) => (phase === "running" ? "The largest face is checked." : "On a screen that is being watched, these pictures are checked too.");
let shown;

/** `sendRequest(path, method)` sends an HTTP request. Returns the function that updates the view. */
export function bindVerification(sendRequest) {
  const handleCommand = (command, step = 0) => sendRequest(`/verify/${command}/${step}`, "POST").catch(() => {});
  const view = new VerificationView(handleCommand, hint);
  document.querySelector("header").after(view.element);
  button.onclick = () => handleCommand("start");
  /** `changes` is null once callguard has stopped. */
  return async (changes) => {
    if (changes === null) view.handleDisconnect();
    else if (changes !== shown) view.show(await (await sendRequest("/verification")).json());
    shown = changes;
    button.hidden = changes === null || view.running;
  };
}

// "Verify now" on the window page: the user reads the prompts aloud, and the largest face is checked.

import { createElement, showErrorToast } from "../shared/dom.js";
import { VerificationView } from "../shared/verification.js";

export class WindowVerification {
  #view;
  #button;

  /** `request(command, step)` sends a command to the relay. */
  constructor(parent, request) {
    const sendCommand = (command, step) => request(command, step).catch(showErrorToast);
    this.#view = new VerificationView((command, step) => (this.#view.running ? sendCommand(command, step) : this.show({ phase: "closed" })));
    this.#button = createElement("button", { type: "button", className: "verify-window", onclick: () => sendCommand("start") }, "Verify now");
    this.#button.dataset.command = "start";
    this.#button.title = "Gives you three movements to ask for, and checks the largest face for 20 seconds";
    parent.append(this.#button, this.#view.element);
    this.setConnected(false);
  }

  setConnected(connected) {
    this.connected = connected;
    if (!connected) this.#view.handleDisconnect();
    this.#button.hidden = !connected || this.#view.running;
  }

  show(message) {
    this.#view.show(message);
    this.setConnected(this.connected);
  }
}

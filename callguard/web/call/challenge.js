// The guest's "Verify now" dialog: the request, then the prompts. The guest never receives the result.

import { createElement, queryOne, setText, showToast } from "../shared/dom.js";
import { createCountdown } from "../shared/verification.js";

// The preview is mirrored, so the guest's left is the screen's left.
const ARROWS = { turn_left: "←", turn_right: "→" };
const getRequestText = () => `It takes 20 seconds. You will be asked for three simple movements, such as turning your head or passing a
  hand across your face. You may skip any of them, or decline. The host is shown a few pictures from it, which callguard
  ${document.body.hasAttribute("data-pictures") ? "keeps, unless you decline" : "does not save"}.`;

export class Challenge {
  #title = createElement("h2", { id: "challenge-title" });
  #note = createElement("p", { id: "challenge-note" });
  #preview = createElement("video", { className: "mirrored", autoplay: true, muted: true, playsInline: true });
  #arrow = createElement("span", { className: "challenge-arrow" });
  #timer = createElement("div", { className: "challenge-timer" });
  #start = this.#createButton("Start", "start", "primary");
  #skip = this.#createButton("Skip this one", "skip");
  #dialog = createElement("dialog", { className: "card challenge", tabIndex: -1 },
    createElement("div", { className: "challenge-text", ariaLive: "assertive", ariaAtomic: "true" }, this.#title, this.#note),
    createElement("div", { className: "screen", ariaHidden: "true" }, this.#preview, this.#arrow),
    this.#timer,
    createElement("div", { className: "verification-buttons" }, this.#start, this.#skip, this.#createButton("Decline", "decline")));
  #step = 0;

  constructor(signalling) {
    this.signalling = signalling;
    this.#dialog.setAttribute("aria-labelledby", "challenge-title");
    this.#dialog.setAttribute("aria-describedby", "challenge-note");
    this.#dialog.oncancel = () => this.#sendCommand("decline");
  }

  /** Show a `challenge` message. */
  show({ phase, prompt }) {
    if (phase === "finished") {
      if (this.#dialog.open) showToast("The check is over. Thank you.");
      return this.close();
    }
    this.#step = prompt?.step ?? 0;
    setText(this.#title, prompt?.words ?? "The host asks for a quick check of your video");
    setText(this.#note, !prompt ? getRequestText() : prompt.action ? `${prompt.step} of ${prompt.steps}` : "");
    setText(this.#arrow, ARROWS[prompt?.action] ?? "");
    this.#timer.replaceChildren(...(prompt ? [createCountdown(prompt.seconds)] : []));
    this.#dialog.dataset.phase = phase;
    const losesFocus = document.activeElement === this.#start || (document.activeElement === this.#skip && !prompt?.action);
    this.#start.hidden = Boolean(prompt);
    this.#skip.hidden = !prompt;
    this.#skip.disabled = !prompt?.action;
    const opening = !this.#dialog.open;
    if (opening) {
      this.#preview.srcObject = queryOne("#self video").srcObject;
      document.body.appendChild(this.#dialog).showModal();
    }
    // The dialog is focused instead of a button, so that a key press in progress cannot activate one.
    if (opening || losesFocus) this.#dialog.focus();
  }

  close() {
    this.#dialog.close();
    this.#dialog.remove();
    this.#preview.srcObject = null;
  }

  #createButton(label, command, className = "") {
    return createElement("button", { type: "button", className, onclick: () => this.#sendCommand(command) }, label);
  }

  #sendCommand(command) {
    this.signalling.send("verify", { deed: command, step: this.#step });
  }
}

// The host's "Verify now" panel: the current prompt, then the result and its snapshots.

import { createElement, queryOne, formatSentence, setText } from "./dom.js";

const STATUSES = { done: "done", not_seen: "not seen", skipped: "skipped", not_asked: "not asked" };

export class VerificationView {
  element = createElement("section", { className: "verification", hidden: true, ariaLabel: "Verification" });
  // The live region is never replaced, because a screen reader ignores the initial contents of a new one.
  #liveRegion = this.element.appendChild(createElement("div", { className: "verification-text", role: "status" }));
  #details = this.element.appendChild(createElement("div", { className: "verification-details" }));
  #onCommand;

  /** `onCommand(command, step)` handles the buttons; without it none are shown. `hint(phase)` returns a line of help. */
  constructor(onCommand, hint = () => "") {
    this.#onCommand = onCommand;
    this.hint = hint;
  }

  get running() {
    return ["asked", "running"].includes(this.element.dataset.phase);
  }

  /** Show a `verification` message. */
  show({ phase, name, spoken, prompt, result }) {
    const focused = this.element.contains(document.activeElement);
    this.element.hidden = phase === "closed";
    // A sign of forgery sets the colour even if the challenge was not completed.
    Object.assign(this.element.dataset, { phase, outcome: result?.signs.length ? "signs" : result?.outcome ?? "" });
    const [words, details] = result ? this.#createResult(name, result) : phase === "closed" ? [[], []] : this.#createProgress(name, spoken, prompt);
    this.#liveRegion.replaceChildren(...words);
    this.#details.replaceChildren(...details, createElement("p", { className: "verification-hint" }, this.hint(phase)));
    if (focused) queryOne("button:last-child", this.#details)?.focus();
  }

  /** Close a running verification, which ends with the connection. A result stays visible. */
  handleDisconnect() {
    if (this.running) this.show({ phase: "closed" });
  }

  #createProgress(name, spoken, prompt) {
    const stop = this.#createButton("Stop", "stop");
    if (!prompt) return [[createElement("h2", {}, "Waiting for ", createElement("bdi", {}, name), " to start the check")], [createButtonRow(stop)]];
    const step = prompt.action ? ` · ${prompt.step} of ${prompt.steps}` : "";
    const lead = createElement("p", {}, ...(spoken ? ["Say aloud"] : [createElement("bdi", {}, name), " is being asked"]), step);
    const skip = spoken && prompt.action && this.#createButton("Skip this one", "skip", prompt.step);
    const decline = spoken && this.#createButton("They declined", "decline");
    return [[lead, createElement("h2", {}, `“${prompt.words}”`)], [createButtonRow(skip, decline, stop), createCountdown(prompt.seconds)]];
  }

  #createResult(name, { words, advice, steps, signs, reasons, strip }) {
    const title = createElement("h2", {}, ...(name ? [createElement("bdi", {}, name), ": "] : []), words);
    const signItems = signs.map((sign) => createElement("p", { className: "verification-sign" }, formatSentence(sign)));
    const explanation = createElement("p", {}, [...reasons.map(formatSentence), advice].join(" "));
    const list = createElement("ul", { className: "verification-steps" }, ...steps.map(({ label, status }) => (
      createElement("li", { className: `tag ${status}` }, `${label}: ${STATUSES[status]}`))));
    const snapshots = createElement("ol", { className: "strip", tabIndex: 0, ariaLabel: "Pictures from the check" }, ...strip.map(createSnapshot));
    return [[title, ...signItems, explanation, list], [createButtonRow(this.#createButton("Close", "stop")), ...(strip.length ? [snapshots] : [])]];
  }

  #createButton(label, command, step = 0) {
    if (!this.#onCommand) return null;
    const button = createElement("button", { type: "button", onclick: () => this.#onCommand(command, step) });
    button.dataset.command = command;
    setText(button, label);
    return button;
  }
}

const createButtonRow = (...buttons) => createElement("div", { className: "verification-buttons" }, ...buttons.filter(Boolean));

/** Return a progress bar that empties in `seconds`. */
export function createCountdown(seconds) {
  const bar = createElement("div", { className: "countdown", ariaHidden: "true" });
  bar.style.animationDuration = `${seconds}s`;
  return bar;
}

/** Return a list item that draws `jpeg` on a canvas, so that the image has no URL and is not cached. */
function createSnapshot({ caption, jpeg }) {
  const canvas = createElement("canvas", { role: "img", ariaLabel: caption });
  createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), (character) => character.charCodeAt(0))])).then((bitmap) => {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
  });
  return createElement("li", {}, canvas, createElement("span", { ariaHidden: "true" }, caption));
}

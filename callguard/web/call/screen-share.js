// Publishes the user's screen as a second stream.

import { Connection } from "../shared/connection.js";
import { captureDisplay, supportsDisplayCapture } from "../shared/display-capture.js";
import { queryOne, setText, showErrorToast, showToast } from "../shared/dom.js";
import { createSender } from "../shared/meeting-video.js";

const CONSTRAINTS = { width: { max: 1920 }, height: { max: 1080 }, frameRate: { max: 10 } };

export class ScreenShare {
  #button = queryOne("#share-screen");
  #track = null;
  #connection = null;
  #isEnabled = false;

  /** A host (`isHost`) cannot share a whole screen, which would show the results. `onChange` follows the connection. */
  constructor(signalling, isHost, onChange) {
    Object.assign(this, { signalling, isHost, onChange });
    this.#button.hidden = !supportsDisplayCapture;
    this.#button.onclick = () => (this.#track ? this.stop() : this.#start().catch(showErrorToast));
  }

  get errorText() {
    return this.#connection?.errorText ?? "";
  }

  /** The capture continues while disabled, so that sharing resumes after a reconnection. */
  setEnabled(isEnabled) {
    this.#isEnabled = isEnabled;
    this.#update();
  }

  stop() {
    this.#track?.stop();
    this.#track = null;
    this.signalling.send("unpublish", { source: "screen" });
    this.#update();
    this.onChange();
  }

  async #start() {
    const track = await captureDisplay(CONSTRAINTS, { allowMonitor: !this.isHost });
    if (this.#track || !this.#isEnabled) return track.stop(); // The state changed while the picker was open.
    this.#track = Object.assign(track, { contentHint: "detail", onended: () => this.stop() });
    if (this.isHost) showToast("Keep this tab out of what you share: it shows the results.");
    this.#update();
  }

  #update() {
    this.#connection?.close();
    this.#connection = this.#track && this.#isEnabled ? new Connection({
      prepare: createSender(this.#track),
      exchange: (sdp) => this.signalling.request("publish", { source: "screen", sdp }),
      iceServers: () => this.signalling.iceServers,
      onChange: this.onChange,
    }) : null;
    this.#button.disabled = !this.#isEnabled && !this.#track;
    this.#button.classList.toggle("off", Boolean(this.#track));
    setText(queryOne("span", this.#button), this.#track ? "Stop sharing" : "Share screen");
  }
}

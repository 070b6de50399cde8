// The call screen: routes the relay's messages to its parts, and owns the connection's life cycle.

import { getRoomPath } from "../shared/api.js";
import { queryOne, setText, showScreen } from "../shared/dom.js";
import { Signalling } from "../shared/signalling.js";
import { Challenge } from "./challenge.js";
import { Chat } from "./chat.js";
import { HostPanel } from "./host-panel.js";
import { Publisher } from "./publisher.js";
import { ScreenShare } from "./screen-share.js";
import { Stage } from "./stage.js";

const RECONNECT_TIMEOUT_MS = 5 * 60_000;

/** Return the random secret that `storage` holds under `key`, which is created on first use. */
function getOrCreateSecret(storage, key) {
  storage.setItem(key, storage.getItem(key) ?? crypto.getRandomValues(new Uint32Array(4)).join("-"));
  return storage.getItem(key);
}

export class Call {
  #isAdmitted = false;
  #disconnectReason = "";
  #reconnectTimer;

  /** `onEnd({code, reason})` is called once, when the user leaves or the relay ends their session. */
  constructor({ token, room, name, role, pictures, devices, onEnd }) {
    const [seat, browser] = [getOrCreateSecret(sessionStorage, "seat"), getOrCreateSecret(localStorage, "browser")];
    const url = new URL(getRoomPath(room, "ws"), location);
    const join = { token, name, pictures, seat, browser };
    const signalling = new Signalling(join, (message) => this.#handleMessage(message), url, { hasFallback: true });
    const onChange = () => this.#renderError();
    Object.assign(this, { signalling, onEnd });
    this.stage = new Stage(signalling, role === "host", onChange);
    this.hostPanel = role === "host" ? new HostPanel(signalling, room, this.stage) : null;
    this.challenge = new Challenge(signalling);
    this.chat = new Chat(signalling);
    this.publisher = new Publisher(signalling, devices, onChange);
    this.screenShare = new ScreenShare(signalling, role === "host", onChange);
    devices.addEventListener("change", () => this.#isAdmitted && this.publisher.update());
    queryOne("#leave").onclick = () => this.#end({ code: "left" });
    showScreen("call");
  }

  #handleMessage(message) {
    this.hostPanel?.handleMessage(message);
    switch (message.type) {
      case "room":
        this.#setAdmitted(true);
        return this.#renderRoom(message);
      case "waiting":
        this.#renderRoom({ participants: [], drill: null });
        return queryOne("#call").toggleAttribute("data-waiting", true);
      case "checked":
      case "status":
        return this.stage.renderStatus(message);
      case "challenge":
        return this.challenge.show(message);
      case "chat":
        return this.chat.addMessage(message);
      case "joined":
        this.#disconnectReason = "";
        clearTimeout(this.#reconnectTimer);
        return this.#renderError();
      case "lost":
        if (!this.#disconnectReason) {
          this.#reconnectTimer = setTimeout(() => this.#end({ reason: this.#disconnectReason }), RECONNECT_TIMEOUT_MS);
        }
        this.#disconnectReason = message.reason ?? (this.#disconnectReason || "The connection to the relay was lost.");
        this.#setAdmitted(false);
        this.stage.handleDisconnect();
        return this.#renderError();
      case "ended":
        return this.#end(message);
    }
  }

  #setAdmitted(isAdmitted) {
    if (isAdmitted === this.#isAdmitted) return;
    this.#isAdmitted = isAdmitted;
    this.screenShare.setEnabled(isAdmitted);
    this.chat.setEnabled(isAdmitted);
    if (isAdmitted) {
      this.publisher.update();
    } else {
      this.publisher.close();
      this.challenge.close();
    }
  }

  #renderRoom({ you, title, participants, drill: demoCaption }) {
    queryOne("#call").toggleAttribute("data-waiting", false);
    this.chat.ownId = you;
    this.stage.setParticipants(participants.filter(({ id }) => id !== you));
    this.publisher.setParticipantCount(participants.length);
    setText(queryOne("#call-title"), title || "callguard");
    queryOne("#demo").hidden = demoCaption === null;
    setText(queryOne("#demo span"), demoCaption ?? "");
    this.#renderError();
  }

  #renderError() {
    const mediaError = this.publisher.errorText || this.screenShare.errorText || this.stage.errorText;
    const text = this.#disconnectReason ? `${this.#disconnectReason} Reconnecting…` : mediaError && `${mediaError} Trying again…`;
    queryOne("#error").hidden = !text;
    setText(queryOne("#error"), text);
  }

  #end(ending) {
    clearTimeout(this.#reconnectTimer);
    this.signalling.close();
    this.#setAdmitted(false);
    this.screenShare.stop();
    this.stage.setParticipants([]);
    this.hostPanel?.close();
    this.onEnd(ending);
  }
}

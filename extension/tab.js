// One guarded tab, in the service worker. The token stays here, and results go only to the extension's own pages.

import { setBadge } from "./badge.js";
import { CAPTURE_VIDEO_ID, TabCapture } from "./tab-capture.js";
import { TabVerification } from "./verify.js";
import { NOT_RUNNING_TEXT, joinMeeting } from "./web/shared/meeting.js";
import { MAX_NAME_LENGTH } from "./web/shared/name-field.js";
import { DISCONNECTED, formatReasons } from "./web/shared/status-view.js";
import { acknowledgeWarnings, getUnacknowledged, mergeWarnings } from "./web/shared/warning-list.js";

const NO_VIDEO_TEXT = "Nobody else’s video was found here. If people are on show, right-click callguard’s button, and check the whole tab.";

export class GuardedTab {
  // The first tile is the largest.
  verification = new TabVerification(
    (command, step) => this.#signalling.request("verify", { video: this.#tiles[0]?.video ?? 0, deed: command, step }),
    (message) => this.#broadcast(message),
  );
  /** The meeting's record, mirrored in session storage, which outlives this worker. Null until it has been read. */
  #stored = null;
  /** The page's last report of its videos. */
  #layout = { tiles: [] };
  #statuses = new Map();
  #views = new Set();
  #relayError = "";
  #isJoined = false;
  #isClosed = false;
  #signalling;
  #capture;

  /** `page` is the port of the tab's content script. */
  constructor(page) {
    Object.assign(this, { page, id: page.sender.tab.id });
    page.onMessage.addListener((layout) => this.#setLayout(layout));
    this.join();
  }

  /** Connect, or reconnect, with the stored pairing. With `isNewMeeting`, start a new record. */
  async join(isNewMeeting = false) {
    const [{ pairing }, session, tab] = await Promise.all([
      chrome.storage.local.get("pairing"), chrome.storage.session.get(this.#storageKey), chrome.tabs.get(this.id).catch(() => null),
    ]);
    if (this.#isClosed) return;
    const title = [...(tab?.title ?? "").replace(/\p{C}/gu, "")].slice(0, MAX_NAME_LENGTH).join("").trim();
    const previous = isNewMeeting ? null : this.#stored ?? session[this.#storageKey];
    this.#store(previous ?? { meeting: crypto.randomUUID(), title, warnings: [], names: {} });
    if (isNewMeeting) this.verification.reset();
    this.#signalling?.close();
    this.#signalling = pairing && joinMeeting(pairing, (message) => this.#handleMessage(message), this.#stored);
    this.#setJoined(false, pairing ? "" : "callguard is not paired. Open the extension’s options.");
  }

  /** Resolve with the reply to a request of the content script, the capture page or the details page. */
  async handleRequest(type, { video, sdp, face = null, name, title, isCaptureForced }) {
    switch (type) {
      case "publish": {
        const answer = await this.#signalling.request(type, { video, sdp });
        // A restarted relay has forgotten the name.
        if (this.#stored.names[video]) this.#signalling.send("name", { video, face: null, name: this.#stored.names[video] });
        return { sdp: answer.sdp };
      }
      case "name":
        await this.#signalling.request(type, { video, face, name });
        if (face === null) this.#store({ names: { ...this.#stored.names, [video]: name } });
        return this.#render();
      case "set_title":
        await this.#signalling.request(type, { title });
        this.#signalling.join.title = title;
        return this.#store({ title });
      case "force_capture":
        this.#store({ isCaptureForced });
        return this.#setJoined(this.#isJoined, this.#relayError);
      case "new_meeting":
        return this.join(true);
    }
  }

  /** Send the results to `port`, which is the overlay's or the details page's. */
  attachView(port) {
    this.#views.add(port);
    port.onDisconnect.addListener(() => this.#views.delete(port));
    this.#render();
    for (const message of [...this.#statuses.values(), this.verification.latest]) port.postMessage(message);
  }

  /** The toolbar button closes a verification, or else acknowledges the warnings, or else stops the guard. */
  handleClick() {
    if (!this.#stored || this.verification.close()) return;
    if (!getUnacknowledged(this.#stored.warnings).length) return this.page.postMessage({ type: "stop" });
    this.#store({ warnings: acknowledgeWarnings(this.#stored.warnings, this.#signalling) });
    this.#render();
  }

  close() {
    this.#isClosed = true;
    this.#signalling?.close();
    this.#capture?.close();
    for (const port of this.#views) port.disconnect();
    chrome.storage.session.remove(this.#storageKey);
    setBadge(this.id, "", "Guard this meeting");
  }

  get #storageKey() {
    return this.page.sender.documentId;
  }

  get #tiles() {
    return this.#capture ? [{ video: CAPTURE_VIDEO_ID, ...this.#capture.state }] : this.#layout.tiles;
  }

  #store(changes) {
    this.#stored = changes.meeting ? changes : { ...this.#stored, ...changes };
    chrome.storage.session.set({ [this.#storageKey]: this.#stored });
  }

  #broadcast(message) {
    for (const port of this.#views) port.postMessage(message);
  }

  #setLayout(layout) {
    const previousTiles = this.#tiles;
    this.#layout = layout;
    if (layout.captureCause) {
      this.#capture ??= new TabCapture(this.id, () => this.#render());
      this.#capture.update(this.#isJoined, layout.viewportHeight);
    } else {
      this.#capture?.close();
      this.#capture = null;
    }
    for (const { video } of previousTiles) {
      if (this.#tiles.some((tile) => tile.video === video)) continue;
      this.#signalling?.send("unpublish", { video });
      this.#statuses.delete(video);
    }
    if (layout.isNewMeeting) this.join(true);
    this.#render();
  }

  #setJoined(isJoined, relayError) {
    [this.#isJoined, this.#relayError] = [isJoined, relayError];
    if (!isJoined) {
      this.verification.handleDisconnect();
      this.#statuses.clear();
    }
    this.page.postMessage({ type: "relay", isJoined, isCaptureForced: this.#stored.isCaptureForced });
    this.#capture?.update(isJoined, this.#layout.viewportHeight);
    this.#render();
  }

  #handleMessage(message) {
    switch (message.type) {
      case "joined":
        return this.#setJoined(true, "");
      case "lost":
        return this.#setJoined(false, NOT_RUNNING_TEXT);
      case "ended":
        return this.#setJoined(false, `Nobody is being checked. ${message.reason}`);
      case "verification":
        return this.verification.handleMessage(message);
      case "warnings":
        this.#store({ warnings: mergeWarnings(this.#stored.warnings, message.warnings) });
        return this.#render();
      case "checked":
      case "status": {
        const previous = this.#statuses.get(message.video);
        this.#statuses.set(message.video, message);
        if (message.state !== previous?.state || message.problem !== previous?.problem) this.#render();
        return this.#broadcast(message);
      }
    }
  }

  #render() {
    if (!this.#stored || this.#isClosed) return;
    const tiles = this.#tiles;
    const statuses = tiles.map(({ video, connected }) => (connected && this.#statuses.get(video)) || DISCONNECTED);
    const impaired = statuses.find(({ state, problem }) => state === "not_checked" || problem);
    const errorText = this.#relayError
      || (tiles.length ? tiles.find((tile) => tile.errorText)?.errorText : NO_VIDEO_TEXT)
      || (impaired ? `Not every video is being checked. ${formatReasons(impaired)}` : "");
    this.#broadcast({ type: "tab", ...this.#layout, ...this.#stored, tiles, errorText });

    if (getUnacknowledged(this.#stored.warnings).length) setBadge(this.id, "!", "Possible deepfake in this meeting. Click to acknowledge.");
    else if (statuses.some(({ state }) => state === "suspect")) setBadge(this.id, "!", "Possible deepfake in this meeting. Click to stop checking.");
    else if (errorText) setBadge(this.id, "?", errorText);
    else setBadge(this.id, "on", "Checking this meeting. Click to stop.");
  }
}

// The content script: publishes each remote video of the meeting's page and reports its position. It receives no result.

// These have a dynamic URL, so that a page cannot probe for the extension. A relative import would lose that URL, so
// they must import nothing.
const MODULE_PATHS = ["videos.js", "request.js", "web/shared/connection.js", "web/shared/meeting-video.js"];

const SCAN_INTERVAL_MS = 250;
const KEEPALIVE_INTERVAL_MS = 2000;
/** How long the page must show a canvas or frame and no video before the tab is captured. Layouts change in steps. */
const CAPTURE_DELAY_MS = 1500;
const PERMISSION_HINT_DELAY_MS = 3000;
/** Video that appears at another address after this long without any belongs to a new meeting. */
const MEETING_GAP_MS = 10_000;
const MAX_VIDEO_COUNT = 12;
const TOO_MANY_TEXT = `Only the ${MAX_VIDEO_COUNT} largest videos are checked.`;
const PERMISSION_TEXT = "Connecting… If the browser asks whether this site may reach other apps or your local network, choose Allow.";
// A frame is transparent only if it has the colour scheme of the document in it.
const OVERLAY_STYLE = `all: initial; position: fixed; inset: 0; z-index: 2147483647; width: 100%; height: 100%;
  pointer-events: none; color-scheme: light`;

let findVideos, sendToWorker, Connection, createSender, activePage;

export async function start() {
  const modules = await Promise.all(MODULE_PATHS.map((path) => import(chrome.runtime.getURL(path))));
  [{ findVideos }, { sendToWorker }, { Connection }, { createSender }] = modules;
  // Local Network Access: Chrome may require these permissions for a public page's WebRTC connection to the relay.
  const queries = ["loopback-network", "local-network", "local-network-access"].map((name) => navigator.permissions.query({ name }));
  const permissions = (await Promise.allSettled(queries)).flatMap(({ value }) => value ?? []);
  activePage ??= new Page(permissions);
  return true;
}

class Page {
  /** The id and connection of each track. */
  #videos = new Map();
  #lastVideoId = 0;
  #relay = { isJoined: false };
  #lastSent = {};
  #lastShown = {};
  #lastReadableMs = performance.now();
  #hasConnected = false;
  #isBlocked = false;
  #host = document.createElement("div");
  #frame = document.createElement("iframe");
  #timer = setInterval(() => this.#scan(), SCAN_INTERVAL_MS);
  #listeners = new AbortController();
  #port;

  /** `permissions` holds the `PermissionStatus` of each local network permission that this browser has. */
  constructor(permissions) {
    const { signal } = this.#listeners;
    this.permissions = permissions;
    for (const permission of permissions) permission.addEventListener("change", () => (this.#isBlocked = false), { signal });
    // The overlay is a frame of the extension's origin, because window.find() can search a closed shadow root.
    Object.assign(this.#frame, { src: chrome.runtime.getURL("overlay.html"), title: "callguard", popover: "manual", tabIndex: -1 });
    this.#frame.credentialless = true; // A page with an embedder policy would otherwise block it.
    this.#frame.style.cssText = OVERLAY_STYLE;
    this.#host.style.setProperty("display", "contents", "important");
    this.#host.attachShadow({ mode: "closed" }).append(this.#frame);
    document.addEventListener("fullscreenchange", () => this.#raiseOverlay(), { signal });
    this.#scan();
  }

  #connect() {
    this.#port = chrome.runtime.connect({ name: "page" });
    this.#lastSent = {};
    this.#port.onMessage.addListener((message) => (message.type === "stop" ? this.#stop() : this.#setRelay(message)));
    this.#port.onDisconnect.addListener(() => {
      this.#port = null;
      this.#setRelay({ isJoined: false });
    });
  }

  #setRelay(relay) {
    this.#relay = relay;
    for (const video of this.#videos.values()) closeConnection(video);
  }

  /** Move the overlay to the top layer, above a full-screen video. */
  #raiseOverlay() {
    if (!this.#host.isConnected) document.documentElement.append(this.#host);
    this.#frame.togglePopover(false);
    this.#frame.showPopover();
  }

  #scan() {
    if (!chrome.runtime?.id) return this.#stop(); // The extension was removed or updated.
    if (!this.#port) this.#connect();
    if (!this.#host.isConnected) this.#raiseOverlay();
    const { remote, ownVideoCount, hasOpaqueSurface } = findVideos();
    const captureCause = this.#getCaptureCause(!remote.size && hasOpaqueSurface);
    const isNewMeeting = (remote.size > 0 || hasOpaqueSurface) && this.#detectNewMeeting();
    if (captureCause) remote.clear();
    for (const [track, video] of this.#videos) {
      if (remote.has(track)) continue;
      closeConnection(video);
      this.#videos.delete(track);
    }
    const tiles = [...remote].map(([track, rect], index) => ({ rect, ...this.#publish(track, index < MAX_VIDEO_COUNT) }));
    const layout = { tiles, ownVideoCount, captureCause, isNewMeeting, viewportHeight: innerHeight };
    // An unchanged layout is repeated, which keeps the service worker alive.
    const json = JSON.stringify(layout);
    if (json === this.#lastSent.json && performance.now() - this.#lastSent.timeMs < KEEPALIVE_INTERVAL_MS) return;
    this.#lastSent = { json, timeMs: performance.now() };
    this.#port.postMessage(layout);
  }

  /** Return why the whole tab must be captured, or null. `isUnreadable`: any video is in a canvas or a foreign frame. */
  #getCaptureCause(isUnreadable) {
    if (!isUnreadable) this.#lastReadableMs = performance.now();
    if (this.#relay.isCaptureForced) return "forced";
    if (performance.now() - this.#lastReadableMs > CAPTURE_DELAY_MS) return "unreadable";
    return this.#isBlocked ? "blocked" : null;
  }

  /** Record that video is shown now, and return whether it starts a new meeting in a single-page application. */
  #detectNewMeeting() {
    const previous = this.#lastShown;
    this.#lastShown = { address: location.pathname + location.hash, timeMs: performance.now() };
    return previous.address !== this.#lastShown.address && this.#lastShown.timeMs - previous.timeMs > MEETING_GAP_MS;
  }

  /** Publish `track` if `isWithinLimit`, and return its tile's `video` id, `connected` flag and `errorText`. */
  #publish(track, isWithinLimit) {
    if (!this.#videos.has(track)) this.#videos.set(track, { id: ++this.#lastVideoId });
    const video = this.#videos.get(track);
    if (!isWithinLimit || !this.#relay.isJoined) {
      closeConnection(video);
      return { video: video.id, connected: false, errorText: isWithinLimit ? "" : TOO_MANY_TEXT };
    }
    if (!video.connection) {
      const exchange = (sdp) => sendToWorker({ video: video.id, sdp });
      video.connection = new Connection({ prepare: createSender(track), exchange, onChange: () => this.#scan() });
      video.openedMs = performance.now();
    }
    const { connected, errorText, isUnreachable } = video.connection;
    this.#hasConnected ||= connected;
    // A missing permission shows only as a connection that never completes: it reads "prompt" even where it is not enforced.
    const mayLackPermission = !this.#hasConnected && this.permissions.some(({ state }) => state !== "granted");
    this.#isBlocked ||= mayLackPermission && isUnreachable;
    const needsHint = mayLackPermission && (isUnreachable || (!errorText && performance.now() - video.openedMs > PERMISSION_HINT_DELAY_MS));
    return { video: video.id, connected, errorText: needsHint ? PERMISSION_TEXT : errorText };
  }

  #stop() {
    clearInterval(this.#timer);
    this.#listeners.abort();
    this.#setRelay({ isJoined: false });
    this.#host.remove();
    activePage = null;
    if (chrome.runtime?.id) this.#port?.disconnect();
  }
}

function closeConnection(video) {
  video.connection?.close();
  video.connection = null;
}

// The service worker's side of a tab capture. A worker has no media APIs, so capture.js runs in an offscreen document.

/** The content script numbers its videos from 1. */
export const CAPTURE_VIDEO_ID = 0;

const captures = new Map();
let portPromise, resolvePort;

/** `port` comes from the offscreen document. */
export function attachCapturePort(port) {
  port.onMessage.addListener(({ tabId, ...state }) => captures.get(tabId)?.setState(state));
  resolvePort?.(port);
}

async function openDocument() {
  if (await chrome.offscreen.hasDocument()) await chrome.offscreen.closeDocument(); // An earlier worker left it.
  const connection = new Promise((resolve) => (resolvePort = resolve));
  const justification = "Sends a tab whose videos cannot be read to the user’s own callguard.";
  await chrome.offscreen.createDocument({ url: "capture.html", reasons: ["USER_MEDIA", "WEB_RTC"], justification });
  return connection;
}

export class TabCapture {
  state = { connected: false };
  #port;

  /** Start capturing tab `tabId`. `onChange` is called when `state` changes. */
  constructor(tabId, onChange) {
    Object.assign(this, { tabId, onChange });
    captures.set(tabId, this);
    this.#port = this.#start().catch((error) => this.setState({ errorText: `This tab can’t be captured: ${error.message}` }));
  }

  /** The capture is published only while `isJoined`. `viewportHeight` is the tab's height in CSS pixels. */
  update(isJoined, viewportHeight) {
    this.#send({ type: "update", isJoined, viewportHeight });
  }

  setState(state) {
    this.state = state;
    this.onChange();
  }

  close() {
    captures.delete(this.tabId);
    this.#send({ type: "stop" });
  }

  async #start() {
    const port = await (portPromise ??= openDocument());
    const streamId = await chrome.tabCapture.getMediaStreamId({ targetTabId: this.tabId });
    port.postMessage({ type: "start", tabId: this.tabId, video: CAPTURE_VIDEO_ID, streamId });
    return port;
  }

  async #send(message) {
    (await this.#port)?.postMessage({ tabId: this.tabId, ...message });
  }
}

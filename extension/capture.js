// The offscreen document: captures tabs, crops the overlay's band off each frame, and publishes the rest.

import { OVERLAY_BAND_PX } from "./overlay-band.js";
import { sendToWorker } from "./request.js";
import { Connection } from "./web/shared/connection.js";
import { FRAME_RATE, MAX_CAPTURE_SIZE, createSender } from "./web/shared/meeting-video.js";

// With a minimum size Chrome delivers the tab's own size. Without one it letterboxes the tab to the maximum.
const CONSTRAINTS = {
  chromeMediaSource: "tab", minWidth: 2, minHeight: 2, maxWidth: MAX_CAPTURE_SIZE.width, maxHeight: MAX_CAPTURE_SIZE.height, maxFrameRate: FRAME_RATE,
};

const port = chrome.runtime.connect({ name: "capture" });
const captures = new Map();

class Capture {
  #output = Object.assign(new MediaStreamTrackGenerator({ kind: "video" }), { contentHint: "motion" });
  #viewportHeight = 0;
  #source;
  #connection;

  constructor({ tabId, video, streamId }) {
    Object.assign(this, { tabId, video });
    this.#source = navigator.mediaDevices.getUserMedia({ video: { mandatory: { ...CONSTRAINTS, chromeMediaSourceId: streamId } } })
      .then((stream) => stream.getVideoTracks()[0]);
    this.#source.then((track) => {
      const cropper = new TransformStream({ transform: (frame, controller) => this.#cropFrame(frame, controller) });
      return new MediaStreamTrackProcessor({ track }).readable.pipeThrough(cropper).pipeTo(this.#output.writable);
    }).catch((error) => {
      this.errorText = `This tab can’t be captured: ${error.message}`;
      this.#report();
    });
  }

  update({ isJoined, viewportHeight }) {
    this.#viewportHeight = viewportHeight;
    if (isJoined === Boolean(this.#connection)) return;
    this.#connection?.close();
    const exchange = (sdp) => sendToWorker({ type: "publish", tabId: this.tabId, video: this.video, sdp });
    this.#connection = isJoined ? new Connection({ prepare: createSender(this.#output), exchange, onChange: () => this.#report() }) : null;
    this.#report();
  }

  stop() {
    this.#connection?.close();
    this.#source.then((track) => track.stop(), () => {});
  }

  #report() {
    port.postMessage({ tabId: this.tabId, connected: Boolean(this.#connection?.connected), errorText: this.errorText ?? this.#connection?.errorText });
  }

  #cropFrame(frame, controller) {
    const { x, y, width, height } = frame.visibleRect;
    const bandHeight = 2 * Math.ceil((height * OVERLAY_BAND_PX) / this.#viewportHeight / 2); // 4:2:0 needs an even offset.
    if (bandHeight < height) controller.enqueue(new VideoFrame(frame, { visibleRect: { x, y: y + bandHeight, width, height: height - bandHeight } }));
    frame.close();
  }
}

port.onMessage.addListener((message) => {
  if (message.type === "update") return captures.get(message.tabId)?.update(message);
  captures.get(message.tabId)?.stop();
  if (message.type === "start") captures.set(message.tabId, new Capture(message));
  else captures.delete(message.tabId);
});
// A restarted worker requests its captures again, in a new document.
port.onDisconnect.addListener(() => close());

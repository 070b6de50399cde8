// One WebRTC connection to the relay, carrying one stream in one direction.

const CONNECT_TIMEOUT_MS = 12000;
const RECOVERY_TIMEOUT_MS = 2000;
const RETRY_DELAY_MS = 1000;
const SYNC_INTERVAL_MS = 500;
const MAX_VIDEO_TARGET_MS = 600;
const MAX_AUDIO_TARGET_MS = 1500;
const BASELINE_DELAY_MS = 40;
const DECAY_MS = 8;
const UNREACHABLE_TEXT = "Sound and video can’t reach the relay. A firewall may be blocking UDP, or this device is on no network.";

/**
 * Keep audio and video in sync under packet loss, until `peer` is closed. Browsers wait for video retransmissions but
 * not for audio ones, and omit that delay from lip sync. During loss this raises the jitter buffer target of the `video`
 * receiver to cover the retransmissions, and sets the audio target to the measured video delay.
 */
function synchronizeJitterBuffers(peer, video) {
  let previousStats;
  let videoTargetMs = 0;
  let audioTargetMs = 0;
  const timer = setInterval(async () => {
    if (peer.connectionState === "closed") return clearInterval(timer);
    const stats = [...(await video.getStats()).values()].find(({ type }) => type === "inbound-rtp");
    const getDelta = (name) => stats?.[name] - previousStats?.[name];
    const frameCount = getDelta("jitterBufferEmittedCount");
    if (frameCount === 0 && getDelta("packetsReceived")) return; // The frames are still buffered.
    const [actualDelayMs, targetDelayMs] = ["jitterBufferDelay", "jitterBufferTargetDelay"].map((name) => (1000 * getDelta(name)) / frameCount || 0);
    const excessDelayMs = actualDelayMs - targetDelayMs - BASELINE_DELAY_MS;
    const hasLoss = getDelta("nackCount") > 0;
    if (hasLoss && excessDelayMs > 0) videoTargetMs = Math.min(MAX_VIDEO_TARGET_MS, videoTargetMs + excessDelayMs / 2);
    else videoTargetMs = Math.max(0, videoTargetMs - (hasLoss ? DECAY_MS : 4 * DECAY_MS));
    audioTargetMs += (Math.min(actualDelayMs, MAX_AUDIO_TARGET_MS) - audioTargetMs) / 4;
    for (const receiver of peer.getReceivers()) receiver.jitterBufferTarget = receiver === video ? videoTargetMs : videoTargetMs && audioTargetMs;
    previousStats = stats;
  }, SYNC_INTERVAL_MS);
}

/** The relay neither renegotiates nor restarts ICE, so a connection that fails is replaced by a new one. */
export class Connection {
  /** The error of the last attempt; empty once one succeeds. */
  errorText = "";
  #hasConnected = false;
  #timer;

  /** `prepare(peer)` adds the transceivers, and `exchange(sdp)` sends the offer and resolves with the answer. */
  constructor({ prepare, exchange, onChange, iceServers = () => [] }) {
    Object.assign(this, { prepare, exchange, onChange, iceServers });
    this.#open();
  }

  get connected() {
    return this.peer?.connectionState === "connected";
  }

  /** Whether the last attempt failed because no packet reached the relay. */
  get isUnreachable() {
    return this.errorText === UNREACHABLE_TEXT;
  }

  close() {
    clearTimeout(this.#timer);
    this.peer?.close();
    this.peer = null;
  }

  async #open() {
    let peer;
    try {
      peer = this.peer = new RTCPeerConnection({ bundlePolicy: "max-bundle", iceServers: this.iceServers() });
      peer.onconnectionstatechange = () => this.#handleStateChange();
      this.#scheduleFailure(CONNECT_TIMEOUT_MS, UNREACHABLE_TEXT);
      await this.prepare(peer);
      for (const { direction, receiver } of peer.getTransceivers()) {
        if (direction === "recvonly" && receiver.track.kind === "video") synchronizeJitterBuffers(peer, receiver);
      }
      await peer.setLocalDescription();
      // The relay learns our address from our ICE checks, so there are no candidates to wait for.
      const { sdp } = await this.exchange(peer.localDescription.sdp);
      await peer.setRemoteDescription({ type: "answer", sdp });
    } catch (error) {
      if (this.peer === peer) this.#handleFailure(error.message);
    }
  }

  #handleStateChange() {
    if (this.connected) {
      clearTimeout(this.#timer);
      this.errorText = "";
      this.#hasConnected = true;
    } else if (this.peer.connectionState !== "connecting") {
      this.#scheduleFailure(RECOVERY_TIMEOUT_MS, this.#hasConnected ? "" : UNREACHABLE_TEXT);
    }
    this.onChange();
  }

  #scheduleFailure(delayMs, errorText) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#handleFailure(errorText), delayMs);
  }

  #handleFailure(errorText) {
    this.close();
    this.errorText = errorText;
    this.#timer = setTimeout(() => this.#open(), RETRY_DELAY_MS);
    this.onChange();
  }
}

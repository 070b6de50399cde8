// One stream of another participant, with their name and, for a host, its status and controls.

import { Connection } from "../shared/connection.js";
import { cloneTemplate, queryOne, setText, showErrorToast } from "../shared/dom.js";
import { formatEarlierWarning } from "../shared/labels.js";
import { DISCONNECTED, StatusView } from "../shared/status-view.js";

export class Tile {
  element = cloneTemplate("tile").firstElementChild;
  #video = queryOne("video", this.element);
  #tracks = {};
  #streamId = null;
  #connection;

  /** `source` is "camera" or "screen". `isChecked` adds the status view, and `canModerate` the Remove button. */
  constructor({ signalling, source, isChecked, canModerate, onChange }) {
    Object.assign(this, { signalling, source, onChange });
    const sendRequest = (type, fields) => signalling.request(type, { participant: this.participant.id, ...fields }).catch(showErrorToast);
    this.statusView = isChecked ? new StatusView(this.element) : null;
    this.#find(".remove").hidden = !canModerate || source === "screen";
    this.#find(".remove").onclick = () => confirm(`Remove ${this.participant.name} from the call?`) && sendRequest("remove");
    this.#find(".verify").onclick = () => sendRequest("verify", { deed: "start" });
    this.#video.onresize = this.#video.onplaying = () => this.#render();
  }

  get errorText() {
    return this.#connection?.errorText ?? "";
  }

  /** `participant` is an entry of a `room` message. */
  update(participant) {
    this.participant = participant;
    this.#subscribe(this.source === "screen" ? participant.screen : participant.stream);
    this.#render();
  }

  /** Drop the media and the status, which are stale without a connection to the relay. */
  disconnect() {
    this.#subscribe(null);
    this.statusView?.render(DISCONNECTED);
    this.#render();
  }

  remove() {
    this.#subscribe(null);
    this.statusView?.close();
    this.element.remove();
  }

  #find(selector) {
    return queryOne(selector, this.element);
  }

  #subscribe(streamId) {
    if (streamId === this.#streamId) return;
    this.#streamId = streamId;
    this.#connection?.close();
    this.#video.srcObject = null;
    this.#connection = streamId && new Connection({
      prepare: (peer) => {
        const addTrack = (kind) => peer.addTransceiver(kind, { direction: "recvonly" }).receiver.track;
        this.#tracks = { audio: this.source === "camera" && addTrack("audio"), video: addTrack("video") };
      },
      exchange: (sdp) => this.signalling.request("subscribe", { stream: streamId, sdp }),
      iceServers: () => this.signalling.iceServers,
      onChange: () => {
        this.#render();
        this.onChange();
      },
    });
  }

  #render() {
    const { name, role, camera, microphone, earlier = [], verification } = this.participant;
    const isScreen = this.source === "screen";
    const label = isScreen ? `${name}’s screen` : name;
    const hasVideo = isScreen || camera;
    const isConnected = Boolean(this.#connection?.connected);
    // A video element is silent until its first frame, so the track of a camera that is off is omitted.
    if (isConnected) this.#play([this.#tracks.audio, hasVideo && this.#tracks.video].filter(Boolean));
    this.element.ariaLabel = label;
    setText(this.#find(".name"), label);
    setText(this.#find(".initial"), [...name][0].toUpperCase());
    this.#find(".remove").ariaLabel = `Remove ${name}`;
    this.#find(".verify").ariaLabel = `Verify now: ${name}`;
    this.#find(".verify").hidden = !(this.statusView && camera && isConnected) || isScreen || document.body.hasAttribute("data-demo");
    this.#find(".host-tag").hidden = role !== "host";
    this.#find(".muted").toggleAttribute("hidden", microphone || isScreen);
    this.#find(".placeholder").hidden = hasVideo && isConnected && this.#video.videoWidth > 0;
    setText(this.#find(".placeholder-note"), hasVideo ? "Connecting…" : role === "viewer" ? "Watching from another program" : "Camera off");
    if (!this.statusView) return;
    this.statusView.name = label;
    if (!isScreen) this.statusView.setHistory(formatEarlierWarning(earlier), verification);
  }

  #play(tracks) {
    const currentTracks = this.#video.srcObject?.getTracks() ?? [];
    if (currentTracks.length === tracks.length && tracks.every((track) => currentTracks.includes(track))) return;
    this.#video.srcObject = new MediaStream(tracks);
    this.#video.play().catch((error) => {
      if (error.name !== "NotAllowedError") return;
      // The autoplay policy requires a user gesture before audio plays.
      this.#video.muted = true;
      this.#video.play().catch(() => {});
      queryOne("#unmute-page").hidden = document.body.hasAttribute("data-demo");
    });
  }
}

// Publishes the user's camera and microphone to the relay.

import { Connection } from "../shared/connection.js";

/** Every participant receives every stream, so the bitrate falls as `count`, the number of participants, rises. */
const getMaxBitrate = (count) => (count <= 2 ? 2_500_000 : count <= 4 ? 1_500_000 : 1_000_000);

export class Publisher {
  #connection;
  #senders = {};
  #participantCount = 2;
  #parameterUpdates = Promise.resolve();

  constructor(signalling, devices, onChange) {
    Object.assign(this, { signalling, devices, onChange });
  }

  get errorText() {
    return this.#connection?.errorText ?? "";
  }

  /** Send the devices' state to the relay, and their tracks to the connection. */
  update() {
    const { devices, signalling } = this;
    signalling.send("devices", { microphone: devices.isEnabled("audio"), camera: devices.isEnabled("video") });
    if (!this.#connection && (devices.tracks.audio || devices.tracks.video)) {
      this.#connection = new Connection({
        prepare: (peer) => this.#prepare(peer),
        exchange: (sdp) => signalling.request("publish", { sdp }),
        iceServers: () => signalling.iceServers,
        onChange: () => {
          if (this.#connection?.connected) this.#updateParameters(); // Only now is the codec known.
          this.onChange();
        },
      });
    } else if (this.#connection?.peer) {
      for (const [kind, sender] of Object.entries(this.#senders)) sender.replaceTrack(devices.tracks[kind]);
    }
  }

  setParticipantCount(participantCount) {
    const changed = getMaxBitrate(participantCount) !== getMaxBitrate(this.#participantCount);
    this.#participantCount = participantCount;
    if (changed && this.#connection?.peer) this.#updateParameters();
  }

  close() {
    this.#connection?.close();
    this.#connection = null;
  }

  #prepare(peer) {
    const streams = [new MediaStream()];
    for (const [kind, track] of Object.entries(this.devices.tracks)) {
      this.#senders[kind] = peer.addTransceiver(track ?? kind, { direction: "sendonly", streams }).sender;
    }
    return this.#updateParameters();
  }

  #updateParameters() {
    const applyParameters = () => {
      const parameters = this.#senders.video.getParameters();
      // By default a browser lowers the resolution first, but the analysis needs resolution more than frame rate.
      parameters.degradationPreference = "maintain-resolution";
      for (const encoding of parameters.encodings) {
        encoding.maxBitrate = getMaxBitrate(this.#participantCount);
        // Three temporal layers let the relay forward every second or fourth frame on a congested link.
        if (this.#connection?.connected && parameters.codecs?.[0]?.mimeType === "video/VP8") encoding.scalabilityMode = "L1T3";
      }
      return this.#senders.video.setParameters(parameters);
    };
    this.#parameterUpdates = this.#parameterUpdates.then(applyParameters).catch(console.warn);
    return this.#parameterUpdates;
  }
}

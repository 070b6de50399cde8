// The user's own camera and microphone.

const CONSTRAINTS = {
  audio: { echoCancellation: true, noiseSuppression: true },
  video: { width: { ideal: 1280 }, height: { ideal: 720 }, frameRate: { ideal: 30, max: 30 }, facingMode: "user" },
};
const DEVICE_NAMES = { audio: "microphone", video: "camera" };

function formatError(errorName, devices) {
  switch (errorName) {
    case "NotAllowedError":
      return `This page isn’t allowed to use your ${devices}. Allow it in the site settings, beside the address bar, and in your system’s privacy settings. Then try again.`;
    case "NotFoundError":
    case "OverconstrainedError":
      return `Your ${devices} could not be found. Check what is plugged in, then try again.`;
    case "Insecure":
      return `Browsers allow the ${devices} only on an https:// address, or on the relay’s own machine. Ask the host for such a link.`;
    case "Unplugged":
      return `Your ${devices} stopped working. Check what is plugged in, then try again.`;
    default:
      return `Your ${devices} could not be started. Close other programs that use it, then try again.`;
  }
}

/** Fires "change" whenever a track, its enabled flag or an error changes. */
export class Devices extends EventTarget {
  tracks = { audio: null, video: null };
  #errors = {};
  #selectedDevices = {};
  #queue = Promise.resolve();

  isEnabled(kind) {
    return Boolean(this.tracks[kind]?.enabled);
  }

  /** The current errors and their remedies, as text for the user; empty if there are none. */
  get errorText() {
    const { audio, video } = this.#errors;
    if (audio && audio === video) return formatError(audio, "camera and microphone");
    return Object.entries(this.#errors).map(([kind, name]) => formatError(name, DEVICE_NAMES[kind])).join(" ");
  }

  start(kinds = ["audio", "video"]) {
    return this.#enqueue(() => this.#open(kinds));
  }

  retry() {
    return this.start(Object.keys(this.#errors));
  }

  clearErrors() {
    return this.#enqueue(() => (this.#errors = {}));
  }

  selectDevice(kind, deviceId) {
    this.#selectedDevices[kind] = { deviceId: { exact: deviceId } };
    return this.start([kind]);
  }

  toggle(kind) {
    return this.#enqueue(() => {
      if (!this.tracks[kind]) return this.#open([kind]);
      // The camera is released, so that its indicator light turns off. The microphone is kept, so that unmuting is instant.
      if (kind === "video") this.#release(kind);
      else this.tracks[kind].enabled = !this.tracks[kind].enabled;
    });
  }

  stop() {
    return this.#enqueue(() => Object.keys(this.tracks).forEach((kind) => this.#release(kind)));
  }

  #enqueue(task) {
    this.#queue = this.#queue.then(task).then(() => this.dispatchEvent(new Event("change")));
    return this.#queue;
  }

  #release(kind) {
    this.tracks[kind]?.stop();
    this.tracks[kind] = null;
  }

  async #open(kinds) {
    const muted = kinds.filter((kind) => this.tracks[kind]?.enabled === false);
    kinds.forEach((kind) => this.#release(kind));
    try {
      if (!navigator.mediaDevices) throw new DOMException("", "Insecure");
      const constraints = Object.fromEntries(kinds.map((kind) => [kind, { ...CONSTRAINTS[kind], ...this.#selectedDevices[kind] }]));
      for (const track of (await navigator.mediaDevices.getUserMedia(constraints)).getTracks()) {
        track.enabled = !muted.includes(track.kind);
        track.onended = () => this.#enqueue(() => this.#handleFailure(track.kind, "Unplugged"));
        this.tracks[track.kind] = track;
        delete this.#errors[track.kind];
      }
    } catch (error) {
      if (kinds.length === 1) this.#handleFailure(kinds[0], error.name);
      else for (const kind of kinds) await this.#open([kind]); // One of the two may still work.
    }
  }

  #handleFailure(kind, errorName) {
    this.#release(kind);
    this.#errors[kind] = errorName;
    delete this.#selectedDevices[kind];
  }
}

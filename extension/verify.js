// One tab's "Verify now", in the service worker. The overlay takes no input, so its commands come from the menu.

const CLOSED = { type: "verification", phase: "closed" };

/** `request(command, step)` sends to the relay, and `show` receives each message for the overlay. */
export class TabVerification {
  latest = CLOSED;

  constructor(request, show) {
    Object.assign(this, { request, show });
  }

  get running() {
    return this.latest.phase === "running";
  }

  async handleCommand(command) {
    if (this.running === (command === "start")) return;
    try {
      await this.request(command, this.latest.prompt?.step ?? 0);
    } catch (error) {
      const result = { words: "Not started", advice: error.message, outcome: "not_completed", steps: [], signs: [], reasons: [], strip: [] };
      if (command === "start") this.handleMessage({ ...CLOSED, phase: "finished", result });
    }
  }

  handleMessage(message) {
    this.latest = message;
    this.show(message);
  }

  /** Stop a running verification, or dismiss its result. Returns false if there was neither. */
  close() {
    if (this.latest.phase === "closed") return false;
    if (this.running) this.handleCommand("stop");
    else this.reset();
    return true;
  }

  reset() {
    this.handleMessage(CLOSED);
  }

  /** Close a running verification, which ends with the connection. */
  handleDisconnect() {
    if (this.running) this.reset();
  }
}

// The part of the WebSocket interface that `Signalling` uses, over server-sent events and POST requests.
// iOS is reported to refuse wss:// under a self-signed certificate that the user has accepted for the page.

export class EventSocket {
  readyState = WebSocket.CONNECTING;
  #source;
  #connectionId;
  #lastRequest = Promise.resolve();

  /** `url` is the HTTP URL of the room's socket. */
  constructor(url) {
    this.url = url;
    this.#source = new EventSource(url);
    // The relay cannot resume a session, so an EventSource must not reconnect by itself.
    this.#source.onerror = () => this.close();
    this.#source.onmessage = (event) => {
      if (this.#connectionId) return this.onmessage?.(event);
      this.#connectionId = JSON.parse(event.data).id;
      this.readyState = WebSocket.OPEN;
      this.onopen?.();
    };
  }

  /** Requests are chained, so that they arrive in order. */
  send(body) {
    this.#lastRequest = this.#lastRequest.then(async () => {
      if (this.readyState !== WebSocket.OPEN) return;
      const headers = { Authorization: `Bearer ${this.#connectionId}` };
      const response = await fetch(this.url, { method: "POST", headers, body }).catch(() => null);
      if (!response?.ok) this.close();
    });
  }

  close() {
    this.readyState = WebSocket.CLOSED;
    this.#source.close();
    this.onclose?.();
  }
}

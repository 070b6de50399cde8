// The WebSocket to the relay. It reconnects automatically until it is closed or the relay ends the session.

import { EventSocket } from "./event-socket.js";

const PING_INTERVAL_MS = 3000;
const REPLY_TIMEOUT_MS = 6000;
const RETRY_DELAYS_MS = [250, 500, 1000, 2000, 3000];

export class Signalling {
  /** The TURN servers, with credentials that the relay refreshes. */
  iceServers = [];
  #socket;
  #pending = new Map();
  #lastId = 0;
  #failureCount = 0;
  #hasOpenedWebSocket = false;
  #timer;

  /**
   * `join` holds the join request's fields. `onMessage` receives the relay's messages, and also "joined" (the reply) and
   * "lost". With `hasFallback`, every second attempt uses an `EventSocket` until a WebSocket has opened.
   */
  constructor(join, onMessage, url, { hasFallback = false } = {}) {
    Object.assign(this, { join, onMessage, url, hasFallback });
    this.#connect();
  }

  /** Resolves with the reply. Rejects with the relay's error, or if the connection is lost first. */
  request(type, fields = {}) {
    return new Promise((resolve, reject) => {
      if (this.#socket?.readyState !== WebSocket.OPEN) throw new Error("The relay is out of reach.");
      const id = ++this.#lastId;
      // A dead network can leave a socket open for minutes, so a reply timeout counts as a disconnection.
      this.#pending.set(id, { resolve, reject, timer: setTimeout(() => this.#handleDisconnect(), REPLY_TIMEOUT_MS) });
      this.#socket.send(JSON.stringify({ type, id, ...fields }));
    });
  }

  /** Send a request and ignore its failure. Use it for state that is sent again after reconnecting. */
  send(type, fields) {
    this.request(type, fields).catch(() => {});
  }

  close() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = null;
    }
    for (const { reject, timer } of this.#pending.values()) {
      clearTimeout(timer);
      reject(new Error("The relay is out of reach."));
    }
    this.#pending.clear();
  }

  #connect() {
    const useFallback = this.hasFallback && !this.#hasOpenedWebSocket && this.#failureCount % 2 === 1;
    this.#socket = useFallback ? new EventSocket(this.url) : new WebSocket(this.url.href.replace("http", "ws"));
    this.#timer = setTimeout(() => this.#handleDisconnect(), REPLY_TIMEOUT_MS);
    this.#socket.onclose = () => this.#handleDisconnect();
    this.#socket.onmessage = ({ data }) => this.#handleMessage(JSON.parse(data));
    this.#socket.onopen = () => {
      this.#hasOpenedWebSocket ||= !useFallback;
      clearTimeout(this.#timer);
      this.request("join", this.join).then((reply) => this.#handleJoin(reply), () => {});
    };
  }

  #handleJoin(reply) {
    this.#failureCount = 0;
    this.#timer = setInterval(() => this.send("ping"), PING_INTERVAL_MS);
    this.onMessage({ ...reply, type: "joined" });
  }

  #handleMessage(message) {
    this.iceServers = message.ice_servers ?? this.iceServers;
    if (message.retry) return this.#handleDisconnect(message.reason);
    if (message.type === "ended") this.close();
    if (message.type !== "reply") return this.onMessage(message);
    const pending = this.#pending.get(message.id);
    this.#pending.delete(message.id);
    clearTimeout(pending?.timer);
    if (message.error) pending?.reject(new Error(message.error));
    else pending?.resolve(message);
  }

  #handleDisconnect(reason) {
    this.close();
    this.#timer = setTimeout(() => this.#connect(), RETRY_DELAYS_MS[Math.min(this.#failureCount++, RETRY_DELAYS_MS.length - 1)]);
    this.onMessage({ type: "lost", reason });
  }
}

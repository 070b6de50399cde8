// Receives a guarded tab's results, in the overlay or the details page.

const RECONNECT_DELAY_MS = 500;

/** Pass each message of the port `name` to `onMessage`, and {type: "lost"} whenever the port closes. It reconnects. */
export function connectView(name, onMessage) {
  const port = chrome.runtime.connect({ name });
  port.onMessage.addListener(onMessage);
  port.onDisconnect.addListener(() => {
    onMessage({ type: "lost" });
    setTimeout(() => connectView(name, onMessage), RECONNECT_DELAY_MS);
  });
}

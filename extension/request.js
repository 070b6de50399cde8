// Requests to the service worker. The meeting's page loads this module, so it must import nothing.

/** Resolve with the service worker's reply to `request`, or reject with its error. */
export async function sendToWorker(request) {
  const reply = await chrome.runtime.sendMessage(request);
  if (reply.error) throw new Error(reply.error);
  return reply;
}

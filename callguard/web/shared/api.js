// Requests to the relay's HTTP API.

/** Return the path of `room`, or of a resource in it. A load balancer routes by this path. */
export const getRoomPath = (room, ...segments) => ["rooms", room, ...segments].map(encodeURIComponent).join("/");

/**
 * Resolve with the response to a request that carries the bearer `token`, and `body` as JSON.
 * Rejects with an error whose message is for the user, and whose `status` is undefined if no response arrived.
 */
export async function sendRequest(token, method, path, body) {
  let response;
  try {
    const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) };
    response = await fetch(path, { method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(30_000) });
  } catch (cause) {
    throw new Error("The relay is out of reach.", { cause });
  }
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const fetchJson = async (...request) => (await sendRequest(...request)).json();

// Finds this tab's token, and keeps a host's token out of the address bar.

const STORAGE_KEY = "host-tokens";

/** Return the unverified claims of `token`, or an empty object if it is malformed. */
export function readClaims(token) {
  try {
    return JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))) ?? {};
  } catch {
    return {};
  }
}

const loadHostTokens = () => JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");

/** Return the token in the fragment or, if `setHostAddress` wrote this address in this browser, the host's token. */
export function getToken() {
  const token = location.hash.slice(1);
  const isSameRoom = (hostToken) => readClaims(hostToken).room === readClaims(token).room;
  return (location.search && readClaims(token).role === "guest" && loadHostTokens().findLast(isSameRoom)) || token;
}

/**
 * Store the host's `token`, and put `invitation` in the address bar, because people invite by copying the address.
 * In this browser the address still opens as the host, so a bookmark works. In any other it is an invitation.
 */
export function setHostAddress(token, invitation) {
  const isRetained = ({ room, exp }) => room !== readClaims(token).room && exp > Date.now() / 1000;
  localStorage.setItem(STORAGE_KEY, JSON.stringify([...loadHostTokens().filter((stored) => isRetained(readClaims(stored))), token]));
  history.replaceState(null, "", `?call#${invitation}`);
}

export const isSummaryAddress = () => location.search === "?summary";

/** Make a reload open `screen`: "call" or "summary". */
export const setHostScreen = (screen) => history.replaceState(null, "", `?${screen}${location.hash}`);

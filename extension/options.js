// Pairs the extension with the user's callguard. A link is stored only after the relay has accepted its token.

import { queryOne, setText } from "./web/shared/dom.js";
import { joinMeeting } from "./web/shared/meeting.js";

const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])$/;

function showOutcome(text, isError = false) {
  queryOne("#outcome").classList.toggle("problem", isError);
  setText(queryOne("#outcome"), text);
}

async function showPairing() {
  const { pairing } = await chrome.storage.local.get("pairing");
  queryOne("#forget").hidden = !pairing;
  if (!pairing) return showOutcome("Not paired yet.");
  const next = "In a meeting, tell the others that they are checked, and click callguard’s toolbar button.";
  showOutcome(`Paired with ${new URL(pairing.address).host}. ${next}`);
}

function parseLink(text) {
  const url = URL.parse(text);
  if (!url?.hash || !url.pathname.endsWith("/window")) throw new Error("That is not the pairing link, which has “/window#” in it.");
  if (url.protocol !== "https:" && !(url.protocol === "http:" && LOOPBACK_HOST.test(url.hostname))) {
    throw new Error("A callguard on another machine must use HTTPS.");
  }
  return { address: url.origin + url.pathname, token: url.hash.slice(1) };
}

function testPairing(pairing) {
  const unreachableText = `callguard isn’t running at ${new URL(pairing.address).host}. Start it with “callguard relay”.`;
  return new Promise((resolve, reject) => {
    const signalling = joinMeeting(pairing, ({ type, reason }) => {
      signalling.close();
      if (type === "joined") resolve();
      else reject(new Error(reason ?? unreachableText));
    });
  });
}

queryOne("#pair").onsubmit = async (event) => {
  event.preventDefault();
  try {
    const pairing = parseLink(queryOne("#link").value);
    showOutcome("Pairing…");
    await testPairing(pairing);
    await chrome.storage.local.set({ pairing: { version: 1, ...pairing } });
    queryOne("#pair").reset();
    await showPairing();
  } catch (error) {
    showOutcome(error.message, true);
  }
};
queryOne("#forget").onclick = () => chrome.storage.local.remove("pairing").then(showPairing);
showPairing();

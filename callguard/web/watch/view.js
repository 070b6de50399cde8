// Requests each frame after the previous one is drawn, so a slow browser drops frames instead of lagging.

import { bindVerification } from "./verify.js";

const POLL_INTERVAL_MS = 80;
const RETRY_DELAY_MS = 1000;
const canvas = document.querySelector("canvas");

// The token is removed from the address bar, where a shared screen would show it.
if (location.hash) sessionStorage.token = location.hash.slice(1);
history.replaceState(null, "", "/");

async function sendRequest(path, method = "GET") {
  const headers = { Authorization: `Bearer ${sessionStorage.token}` };
  const response = await fetch(path, { method, headers, signal: AbortSignal.timeout(3000) });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

function renderStatus({ colour, ...texts }) {
  document.title = `${texts.label} - callguard`;
  document.querySelector("#label").style.background = colour;
  for (const [id, text] of Object.entries(texts)) {
    const element = document.getElementById(id);
    if (element.textContent !== text) element.textContent = text;
  }
}

async function drawFrame(response) {
  if (response.status === 204) return;
  const bitmap = await createImageBitmap(await response.blob());
  Object.assign(canvas, { width: bitmap.width, height: bitmap.height, hidden: false });
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
}

const showVerification = bindVerification(sendRequest);
for (;;) {
  let pauseMs = POLL_INTERVAL_MS;
  try {
    const { verification, ...state } = await (await sendRequest("/state")).json();
    renderStatus(state);
    await showVerification(verification);
    if (!document.hidden) await drawFrame(await sendRequest("/image"));
  } catch {
    canvas.hidden = true;
    renderStatus({ label: "Not being checked", colour: "", note: "callguard has stopped, or this is not the link that it printed." });
    showVerification(null);
    pauseMs = RETRY_DELAY_MS;
  }
  await new Promise((resolve) => setTimeout(resolve, pauseMs));
}

// Alerts that are visible while this page is in the background: notifications, and a Picture-in-Picture panel.

import { queryAll, queryOne, formatSentence } from "../shared/dom.js";
import { formatHeadline } from "../shared/labels.js";

const NOTICE_COOLDOWN_MS = 60_000;
const lastActiveMs = new Map();

export async function requestNotificationPermission() {
  const updateButton = () => (queryOne("#allow-notifications").hidden = window.Notification?.permission !== "default");
  updateButton(); // Some browsers ask only straight after a click.
  await window.Notification?.requestPermission();
  updateButton();
}

export function showNotification(title, body) {
  if (window.Notification?.permission !== "granted") return;
  // Silent, because the microphone would carry a chime to the caller.
  const options = { body: body.replace(/\s+/g, " "), tag: title, renotify: true, silent: true, requireInteraction: true };
  new Notification(title, options).onclick = () => focus();
}

/** Notify of each cue in `faces`, unless that cue was active in the last `NOTICE_COOLDOWN_MS`. */
export function notifyOfNotices(faces) {
  for (const face of faces.filter(({ state, cues }) => state === "cannot_tell" && cues.length)) {
    const title = formatHeadline(face);
    if (performance.now() - (lastActiveMs.get(title) ?? -Infinity) > NOTICE_COOLDOWN_MS) showNotification(title, face.reasons.map(formatSentence).join(" "));
    lastActiveMs.set(title, performance.now());
  }
}

/** Open a panel that mirrors the `results` element. It is a copy, because the modules query the main document. */
export async function openPanel(results) {
  const panel = await documentPictureInPicture.requestWindow({ width: 360, height: 520 });
  const { head, body } = panel.document;
  for (const { href } of queryAll("link[rel=stylesheet]")) {
    head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
  }
  panel.document.title = "callguard";
  body.className = "panel";
  const copy = body.appendChild(results.cloneNode(true)); // A cloned video element has no stream.
  queryOne("#acknowledge", copy).onclick = () => queryOne("#acknowledge").click();
  copy.onclick = ({ target }) => queryOne(`[data-command="${target.dataset.command}"]`, results)?.click();
  const observer = new MutationObserver(() => syncNode(copy, results));
  observer.observe(results, { subtree: true, childList: true, attributes: true });
  panel.addEventListener("pagehide", () => observer.disconnect());
}

/** Make `copy` equal to `source` with minimal changes, so that icons don't reload and focus is kept. */
function syncNode(copy, source) {
  if (copy.isEqualNode(source)) return;
  if (copy.nodeName !== source.nodeName || !source.attributes) return copy.replaceWith(source.cloneNode(true));
  for (const name of copy.getAttributeNames()) if (!source.hasAttribute(name)) copy.removeAttribute(name);
  for (const { name, value } of source.attributes) if (copy.getAttribute(name) !== value) copy.setAttribute(name, value);
  while (copy.childNodes.length > source.childNodes.length) copy.lastChild.remove();
  source.childNodes.forEach((child, index) => {
    if (index < copy.childNodes.length) syncNode(copy.childNodes[index], child);
    else copy.append(child.cloneNode(true));
  });
}

export const closePanel = () => window.documentPictureInPicture?.window?.close();

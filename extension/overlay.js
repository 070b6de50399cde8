// Draws each video's status over its tile, in a frame that the meeting's scripts cannot read.

import { OVERLAY_BAND_PX } from "./overlay-band.js";
import { connectView } from "./view-port.js";
import { cloneTemplate, formatCount, queryOne, setText } from "./web/shared/dom.js";
import { formatHeadline, formatPinAdvice, formatPosition } from "./web/shared/labels.js";
import { findWarning } from "./web/shared/meeting.js";
import { DISCONNECTED, StatusView } from "./web/shared/status-view.js";
import { VerificationView } from "./web/shared/verification.js";
import { renderBanner } from "./web/shared/warnings.js";

const CAPTURE_TEXTS = {
  forced: "Checking the whole tab, your own picture too.",
  unreadable: "Checking the whole tab, your own picture too.",
  blocked: "Checking the whole tab. To check each video, allow this site local network access in the site settings, beside the address bar.",
};

const statusViews = new Map();
const verification = new VerificationView(null, (phase) => (phase === "running"
  ? "The largest video is checked. Right-click callguard’s toolbar button to skip, or if they decline."
  : "Click callguard’s toolbar button to close this."));
let warnings = [];

function renderTab({ tiles, names, ownVideoCount, captureCause, errorText }) {
  document.body.toggleAttribute("data-capture", Boolean(captureCause));
  for (const [video, statusView] of statusViews) {
    if (tiles.some((tile) => tile.video === video)) continue;
    statusView.close();
    statusView.tile.remove();
    statusViews.delete(video);
  }
  for (const { video, rect = {}, connected } of tiles) {
    if (!statusViews.has(video)) statusViews.set(video, new StatusView(queryOne("#tiles").appendChild(cloneTemplate("tile").firstElementChild)));
    const statusView = statusViews.get(video);
    for (const [property, px] of Object.entries(rect)) statusView.tile.style[property] = `${px}px`;
    statusView.name = captureCause ? "The meeting" : names[video] ?? `Video ${video}`;
    setText(queryOne(".name", statusView.tile), statusView.name);
    if (!connected) renderStatus(statusView, DISCONNECTED);
  }
  const subject = CAPTURE_TEXTS[captureCause] ?? `Checking ${formatCount(tiles.length, "video")}${ownVideoCount ? ", not your own" : ""}.`;
  queryOne("#status").classList.toggle("problem", Boolean(errorText));
  setText(queryOne("#status span"), errorText || `${subject} Tell people that they are checked.`);
  renderBanner(warnings);
}

function renderStatus(statusView, status) {
  statusView.render(status);
  statusView.setWarning(findWarning(warnings, status));
  // Nothing may be drawn on the faces of a captured tab, so the text says which face the status is about.
  const [worstFace] = status.faces;
  const hasFinding = status.faces.length > 1 && (worstFace.state === "suspect" || worstFace.cues.length > 0);
  const finding = hasFinding && `${formatHeadline(worstFace)}: ${worstFace.name ?? `the person at the ${formatPosition(worstFace.box)}`}.`;
  setText(queryOne("#face-note"), finding || formatPinAdvice(status.faces));
}

document.body.style.setProperty("--band-height", `${OVERLAY_BAND_PX}px`);
queryOne(".top").append(verification.element);
connectView("overlay", (message) => {
  if (message.type === "tab") {
    warnings = message.warnings;
    renderTab(message);
  } else if (message.type === "verification") {
    verification.show(message);
  } else if (message.type === "lost") {
    for (const statusView of statusViews.values()) renderStatus(statusView, DISCONNECTED);
  } else if (statusViews.has(message.video)) {
    renderStatus(statusViews.get(message.video), message);
  }
});

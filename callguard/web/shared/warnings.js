// The host's warning banner and warning list.
// There is no sound: the microphone would carry it to the caller, who could tune a fake against it.

import { createElement, formatCount, formatSentence, formatTime, queryAll, queryOne, setText } from "./dom.js";
import { setPageTitle } from "./page-title.js";
import { getUnacknowledged } from "./warning-list.js";

/** Return the banner's headline for a non-empty list of `warnings`. */
export function formatWarningHeadline(warnings) {
  const active = warnings.filter(({ cleared }) => !cleared);
  const getSubject = ({ name, source }) => (source === "screen" ? `A face on ${name}’s shared screen` : name);
  const subjects = new Intl.ListFormat("en").format(new Set((active.length ? active : warnings).map(getSubject)));
  return `${subjects} ${active.length ? "may be using a deepfake" : "showed signs of a deepfake earlier"}`;
}

/** `onAcknowledge` handles the banner's button. */
export function bindWarnings(onAcknowledge) {
  queryOne("#show-history").onclick = () => queryOne("#history").showModal();
  queryOne("#acknowledge").onclick = () => {
    onAcknowledge();
    queryOne("#show-history").focus();
  };
}

/** The banner shows the unacknowledged `warnings`, even cleared ones, so that a host who looked away still sees them. */
export function renderBanner(warnings) {
  const unacknowledged = getUnacknowledged(warnings);
  const prefix = document.body.hasAttribute("data-demo") ? "Drill: " : "";
  const headline = unacknowledged.length ? prefix + formatWarningHeadline(unacknowledged) : "";
  const banner = queryOne("#warning");
  const isNew = banner.hidden && headline;
  banner.hidden = !headline;
  if (isNew) banner.scrollIntoView({ block: "nearest" });
  setText(queryOne("#warning-title"), headline);
  setText(queryOne("#alert"), headline && `Warning. ${headline}. ${queryOne("#warning-advice").textContent}`);
  setPageTitle("warning", headline && `⚠ ${headline}`);
}

/** Render the banner, the list of `warnings` and the button that opens it. */
export function renderWarnings(warnings) {
  renderBanner(warnings);
  queryOne("#show-history").hidden = !warnings.length;
  setText(queryOne("#show-history span"), formatCount(warnings.length, "warning"));
  for (const list of queryAll("[data-history]")) list.replaceChildren(...warnings.map(createWarningItem));
}

function createWarningItem({ name, reasons, raised_at_s: raisedAtS, cleared }) {
  const heading = createElement("strong", {}, `${formatTime(raisedAtS)}, `, createElement("bdi", {}, name), ". ");
  return createElement("li", {}, heading, [...reasons.map(formatSentence), cleared ? "The signs later stopped." : ""].join(" "));
}

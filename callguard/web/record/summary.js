// A call's stored summary: each participant's outcome, the findings with their reviews, and the audit trail.

import { fetchJson, getRoomPath } from "../shared/api.js";
import { createActionButton, createElement, formatCount, formatDateTime, formatSentence, formatTime } from "../shared/dom.js";
import { OUTCOME_LABELS, formatEarlierWarning } from "../shared/labels.js";
import { downloadReport } from "./report.js";
import { createReviewForm } from "./review.js";

const INCIDENT_LABELS = {
  "warning.raised": "Warning",
  "warning.cleared": "Warning cleared",
  "notice.raised": "Notice",
  "challenge.finished": "Verify now",
};

export const fetchSummary = (token, room) => fetchJson(token, "GET", getRoomPath(room, "summary"));

/** Return the element that shows `summary`. `token` authorises its report and reviews. */
export function createSummary(token, summary) {
  const { room, title, participants, incidents, audit, started_at_s: startedAtS, ended_at_s: endedAtS } = summary;
  const saveReview = (id, review) => fetchJson(token, "PUT", getRoomPath(room, "incidents", id, "review"), review);
  const period = startedAtS ? `${formatDateTime(startedAtS)}${endedAtS ? ` to ${formatTime(endedAtS)}` : ""}` : "Not started";
  return createElement("section", { className: "summary", ariaLabel: "Summary" },
    createElement("h2", {}, "Summary", ...(title ? [" of ", createElement("bdi", {}, title)] : [])),
    createElement("p", {}, period, participants.length ? "" : ". Nobody was checked."),
    createList(participants.map(createParticipantItem)),
    createElement("h3", { hidden: !incidents.length }, "Findings"),
    createList(incidents.map((incident) => createIncidentItem(incident, saveReview))),
    createElement("p", {}, formatCaveats(summary)),
    createActionButton("Download report", () => downloadReport(token, summary)),
    createElement("details", { hidden: !audit.length }, createElement("summary", {}, "Who did what"), createList(audit.map(createAuditItem))));
}

const createList = (items) => createElement("ol", { className: "history" }, ...items);

function createParticipantItem({ name, outcome, warnings, false_positives: falsePositiveCount, seconds, earlier }) {
  const durations = Object.entries(OUTCOME_LABELS)
    .filter(([state]) => seconds[state] >= 0.5)
    .map(([state, label]) => `${label}: ${formatDuration(seconds[state])}`);
  // "No warnings" would mislead for someone who was warned about under another name or in another tab.
  const warningText = warnings ? formatCount(warnings, "warning") : earlier.length ? "see the earlier warning" : "no warnings";
  const item = createElement("li", {},
    createElement("strong", {}, createElement("bdi", {}, name), `: ${warningText}`, falsePositiveCount ? ` (${falsePositiveCount} marked false positive)` : ""),
    createElement("span", { className: "tag outcome" }, OUTCOME_LABELS[outcome]),
    createElement("p", { className: "summary-earlier" }, formatEarlierWarning(earlier)),
    createElement("p", {}, durations.join(" · ")));
  item.dataset.state = outcome;
  return item;
}

function createIncidentItem({ id, type, timestamp, name, why, review }, saveReview) {
  const item = createElement("li", { className: "plain" },
    createElement("strong", {}, `${formatTimestamp(timestamp)}, `, createElement("bdi", {}, name), `: ${INCIDENT_LABELS[type]}`),
    createElement("p", {}, formatSentence(why)));
  if (type === "warning.raised") {
    item.className = "";
    item.append(createReviewForm(review, (fields) => saveReview(id, fields)));
  }
  return item;
}

const createAuditItem = ({ timestamp, actor, action, target }) => createElement("li", { className: "plain" },
  `${formatDateTime(Date.parse(timestamp) / 1000)}: `, createElement("bdi", {}, actor), ` ${action} `, createElement("bdi", {}, target ?? ""));

const formatTimestamp = (timestamp) => formatTime(Date.parse(timestamp) / 1000);

function formatCaveats({ has_earlier: hasEarlier, incident_days: retentionDays, log_problem: logError }) {
  return [
    "“No signs” is not proof, and neither is a warning.",
    hasEarlier ? "Only the latest findings are shown." : "",
    logError ? `The incident log cannot be written: ${logError}.` : retentionDays ? "" : "This relay keeps no incident log.",
  ].join(" ");
}

function formatDuration(durationS) {
  const seconds = Math.round(durationS);
  return seconds < 60 ? `${seconds}\u00a0s` : `${Math.floor(seconds / 60)}\u00a0min\u00a0${seconds % 60}\u00a0s`;
}

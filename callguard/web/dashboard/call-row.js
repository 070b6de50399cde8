// One call in a list: its title, time, people and actions.

import { fetchJson, getRoomPath, sendRequest } from "../shared/api.js";
import { copyInvitation } from "../shared/clipboard.js";
import { createActionButton, createElement, formatCount, formatDateTime } from "../shared/dom.js";
import { OUTCOME_LABELS, STATE_LABELS } from "../shared/labels.js";
import { downloadReport } from "../record/report.js";

const createLink = (key, { room }, role) => fetchJson(key, "POST", getRoomPath(room, "links"), { role });

/** Return the link to the record of `call`, with its title as the text. */
export const createRecordLink = ({ room, title, kind }) =>
  createElement("a", { href: `dashboard?${new URLSearchParams({ room })}` }, createElement("bdi", {}, title || `Unnamed ${kind}`));

/** Return the button that opens `call` as its host. */
export const createJoinButton = (key, call) =>
  createActionButton("Join", async () => location.assign(`./#${(await createLink(key, call, "host")).token}`), { className: "small primary" });

/** Return the list item for `call`. `key` is the operator key, and `onChange` is called after the call is ended. */
export function createCallRow(key, call, onChange) {
  const createButton = (label, action) => createActionButton(label, action, { className: "small" });
  const endLabel = call.status === "planned" ? "Cancel call" : "End call for everyone";

  async function endCall() {
    if (!confirm(`${endLabel}? Its invitation will stop working.`)) return;
    await sendRequest(key, "DELETE", getRoomPath(call.room));
    await onChange();
  }

  const actions = createElement("div", { className: "button-row" });
  if (call.kind === "call" && !call.closed) {
    const copyNewInvitation = async () => copyInvitation((await createLink(key, call, "guest")).url);
    actions.append(createJoinButton(key, call), createButton("Copy invitation", copyNewInvitation), createButton(endLabel, endCall));
  }
  if (call.started_at_s) actions.append(createButton("Report", () => downloadReport(key, call)));
  return createElement("li", { className: "call-row" },
    createElement("div", {}, createElement("h3", {}, createRecordLink(call)), createElement("p", { className: "footnote" }, formatDetails(call))),
    createElement("ul", { className: "people" }, ...call.people.map((person) => createPersonItem(person, call.participants))),
    actions);
}

function formatDetails({ kind, status, waiting, starts_at_s: startsAtS, started_at_s: startedAtS }) {
  const timeS = startedAtS ?? startsAtS;
  return [
    timeS ? formatDateTime(timeS) : status === "planned" && "Any time",
    status === "ended" && !startedAtS && "Never started",
    kind === "meeting" && "Held elsewhere",
    waiting.length && `${waiting.length} waiting to join`,
  ].filter(Boolean).join(" · ");
}

/** A person who is among `participants` shows their current state, and anyone else their outcome. */
function createPersonItem({ id, name, outcome, warnings, false_positives: falsePositiveCount }, participants) {
  const currentState = participants.find((participant) => participant.id === id)?.guard?.state;
  const item = createElement("li", {},
    createElement("bdi", {}, name),
    createElement("strong", {}, STATE_LABELS[currentState] ?? OUTCOME_LABELS[outcome]),
    createElement("span", { className: "tag warning-count" }, warnings ? formatCount(warnings, "warning") : ""),
    createElement("span", { className: "tag" }, falsePositiveCount ? formatCount(falsePositiveCount, "false positive") : ""));
  item.dataset.state = currentState ?? outcome;
  return item;
}

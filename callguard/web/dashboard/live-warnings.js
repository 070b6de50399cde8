// The open warnings of every live call.

import { createElement, createIcon, queryOne, updateChildren } from "../shared/dom.js";
import { setPageTitle } from "../shared/page-title.js";
import { mergeWarnings } from "../shared/warning-list.js";
import { formatWarningHeadline } from "../shared/warnings.js";
import { createJoinButton, createRecordLink } from "./call-row.js";

const formatHeadline = (call) => formatWarningHeadline(mergeWarnings([], call.open_warnings));

/** Show a banner for each of `calls` that has an open warning. `key` is the operator key. */
export function renderLiveWarnings(key, calls) {
  const warnedCalls = calls.filter((call) => call.open_warnings.length);
  updateChildren(queryOne("#live-warnings"), warnedCalls.map((call) => createElement("div", { className: "warning" },
    createIcon("suspect"),
    createElement("div", {}, createElement("h2", {}, formatHeadline(call)), createElement("p", {}, "In ", createRecordLink(call))),
    call.kind === "call" ? createJoinButton(key, call) : "")));
  setPageTitle("warning", warnedCalls.length ? `⚠ ${formatHeadline(warnedCalls[0])}` : "");
}

// Saves a call's evidence report.

import { getRoomPath, sendRequest } from "../shared/api.js";
import { createElement } from "../shared/dom.js";

const URL_LIFETIME_MS = 60_000;

/** Download the report of `room`, named after `title`. It is fetched by script, because a link cannot carry `token`. */
export async function downloadReport(token, { room, title }) {
  const response = await sendRequest(token, "GET", getRoomPath(room, "report"));
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: `callguard report - ${title || room}.html` }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MS);
}

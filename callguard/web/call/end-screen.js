// The screen after a call, or for a link that does not open one. A host also gets the call's summary.

import { queryOne, setText, showScreen } from "../shared/dom.js";
import { createSummary, fetchSummary } from "../record/summary.js";
import { readClaims, setHostScreen } from "./link.js";

/** By the `code` of an `ended` message, or one of the page's own. Without an `action`, retrying cannot succeed. */
const ENDINGS = {
  left: { title: "You left the call", action: "Join again" },
  unreachable: { title: "The relay is out of reach", action: "Try again" },
  invalid_link: { title: "This link doesn’t work" },
  call_ended: { title: "This call has ended" },
  expired: { title: "This link has expired" },
  refused: { title: "You were not let in" },
  removed: { title: "You are not in the call" },
};
const DEFAULT_ENDING = { title: "You are not in the call", action: "Join again" };

/** Show the ending of `code` with its `reason`, and then the summary if `token` is a host's. */
export async function showEndScreen(token, { code, reason = "" }) {
  const { role, room } = readClaims(token);
  const { title, action = "" } = ENDINGS[code] ?? DEFAULT_ENDING;
  setText(queryOne("#ended h1"), title);
  setText(queryOne("#ended-reason"), reason);
  Object.assign(queryOne("#rejoin"), { textContent: action, hidden: !action });
  queryOne("#rejoin").onclick = () => {
    if (role === "host") setHostScreen("call");
    location.reload();
  };
  showScreen("ended");
  if (role !== "host" || code === "unreachable") return;

  document.body.dataset.as = role;
  setHostScreen("summary");
  const summary = await fetchSummary(token, room).catch(() => null);
  if (!summary) return;
  if (code === "invalid_link") {
    setText(queryOne("#ended h1"), ENDINGS.call_ended.title);
    setText(queryOne("#ended-reason"), "");
  }
  queryOne("#summary").replaceChildren(createSummary(token, summary));
  // The tab's own list remains visible if the relay stored fewer warnings, as one without a log does.
  const storedCount = summary.incidents.filter(({ type }) => type === "warning.raised").length;
  queryOne("#ended-warnings").hidden = storedCount >= queryOne("#ended-warnings ol").children.length;
}

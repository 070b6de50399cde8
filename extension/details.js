// The details page, in which the host names the meeting and its people. The overlay takes no input.

import { sendToWorker } from "./request.js";
import { connectView } from "./view-port.js";
import { createElement, queryOne, setText, showErrorToast } from "./web/shared/dom.js";
import { FaceList } from "./web/shared/face-list.js";
import { formatModels } from "./web/shared/labels.js";
import { createNameField } from "./web/shared/name-field.js";
import { DISCONNECTED } from "./web/shared/status-view.js";
import { VerificationView } from "./web/shared/verification.js";

const tabId = Number(location.search.slice(1));
const sendRequest = (type, fields) => sendToWorker({ tabId, type, ...fields });
// The overlay of a captured tab has no room for a result's snapshots.
const verification = new VerificationView(null);
/** By video id: the label of its name field or, for a captured tab, its `FaceList`. */
const rows = new Map();
let meetingId;

function showError(text) {
  queryOne("#error").hidden = !text;
  setText(queryOne("#error"), text);
}

function createRow(video, name, isCapture) {
  if (isCapture) return new FaceList((face, text) => sendRequest("name", { video, face, name: text }));
  const field = createNameField(`Name for video ${video}`, name, (text) => sendRequest("name", { video, name: text }));
  return { element: createElement("label", {}, `Video ${video}`, field) };
}

function renderTab({ meeting, title, tiles, names, captureCause, isCaptureForced = false, errorText }) {
  for (const [video, row] of rows) {
    if (meeting === meetingId && tiles.some((tile) => tile.video === video)) continue;
    row.element.remove();
    rows.delete(video);
  }
  if (meeting !== meetingId) {
    meetingId = meeting;
    queryOne("#title input")?.remove();
    queryOne("#title").append(createNameField("Name of the meeting", title, (text) => sendRequest("set_title", { title: text })));
  }
  for (const { video, connected } of tiles) {
    if (!rows.has(video)) {
      rows.set(video, createRow(video, names[video], captureCause));
      queryOne("#videos").append(rows.get(video).element);
    }
    if (!connected) rows.get(video).render?.(DISCONNECTED);
  }
  queryOne("#force-capture").checked = isCaptureForced;
  showError(errorText);
}

function renderStatus(status) {
  rows.get(status.video)?.render?.(status);
  if (status.models.length) setText(queryOne("#models"), `${formatModels(status.models)}.`);
}

queryOne("#videos").after(verification.element);
queryOne("#force-capture").onchange = ({ target }) => sendRequest("force_capture", { isCaptureForced: target.checked }).catch(showErrorToast);
queryOne("#new-meeting").onclick = () => sendRequest("new_meeting").catch(showErrorToast);
connectView(String(tabId), (message) => {
  queryOne("#meeting").hidden = message.type === "lost";
  if (message.type === "lost") showError("This tab is not being guarded.");
  else if (message.type === "tab") renderTab(message);
  else if (message.type === "verification") verification.show(message);
  else renderStatus(message);
});

// The window page's entry point: pairs with the relay, captures a window, and shows its results.

import { copyLink } from "../shared/clipboard.js";
import { Connection } from "../shared/connection.js";
import { captureDisplay } from "../shared/display-capture.js";
import { queryOne, setText } from "../shared/dom.js";
import { NOT_RUNNING_TEXT, joinMeeting } from "../shared/meeting.js";
import { FRAME_RATE, MAX_CAPTURE_SIZE, createSender } from "../shared/meeting-video.js";
import { createNameField } from "../shared/name-field.js";
import { DISCONNECTED } from "../shared/status-view.js";
import { createSummary, fetchSummary } from "../record/summary.js";
import { acknowledgeWarnings, mergeWarnings } from "../shared/warning-list.js";
import { bindWarnings, renderWarnings } from "../shared/warnings.js";
import { closePanel, notifyOfNotices, openPanel, requestNotificationPermission, showNotification } from "./window-alerts.js";
import { WindowVerification } from "./window-verify.js";
import { WindowView } from "./window-view.js";

const VIDEO_ID = 0;
// Without `ideal`, a browser may capture a high-density display at its logical size. It never scales up to reach it.
const CONSTRAINTS = {
  width: { ideal: MAX_CAPTURE_SIZE.width, max: MAX_CAPTURE_SIZE.width },
  height: { ideal: MAX_CAPTURE_SIZE.height, max: MAX_CAPTURE_SIZE.height },
  frameRate: { max: FRAME_RATE },
  cursor: "never",
};

// The token is removed from the address bar, where a shared screen would show it. A bookmark still works.
if (location.hash) localStorage.setItem("pairing", location.hash.slice(1));
history.replaceState(null, "", location.pathname);
const pairing = { address: location.href, token: localStorage.getItem("pairing") ?? "" };

const sendVideoRequest = (type, fields) => signalling.request(type, { video: VIDEO_ID, ...fields });
const verification = new WindowVerification(queryOne("#results"), (command, step) => sendVideoRequest("verify", { deed: command, step }));
let signalling, track, view, connection;
/** The `room` and host `token` of the captured meeting's record. */
let record;
let isJoined = false;
let warnings = [];
let [relayError, captureError] = ["", ""];

function render() {
  const errorText = relayError || captureError || connection?.errorText || "";
  queryOne("#error").hidden = !errorText;
  setText(queryOne("#error"), errorText);
  queryOne("#start").hidden = Boolean(track);
  queryOne("#choose").disabled = !isJoined;
  queryOne("#stop").hidden = queryOne("#title-field").hidden = !track;
  queryOne("#keep-on-top").hidden = !(track && window.documentPictureInPicture);
  if (!connection?.connected) view?.render(DISCONNECTED, warnings);
  verification.setConnected(connection?.connected);
}

/** Publish the track if there is one and the socket has joined; otherwise publish nothing. */
function updateConnection() {
  connection?.close();
  const exchange = (sdp) => sendVideoRequest("publish", { sdp });
  connection = track && isJoined ? new Connection({ prepare: createSender(track), exchange, onChange: render }) : null;
  render();
}

/** Replace the socket with one that has a new meeting id. This ends the previous meeting's record. */
function openSocket(title) {
  signalling?.close();
  signalling = joinMeeting(pairing, handleMessage, { title });
  isJoined = false;
  updateConnection();
}

function setWarnings(newWarnings) {
  warnings = newWarnings;
  renderWarnings(warnings);
}

async function renameMeeting(title) {
  await signalling.request("set_title", { title });
  signalling.join.title = title;
}

async function startMeeting() {
  try {
    track = await captureDisplay(CONSTRAINTS, { keepFocus: true });
  } catch (error) {
    captureError = error.message;
    return render();
  }
  track.contentHint = "motion"; // By default a screen is encoded like slides, with few frames.
  track.onended = () => {
    stopMeeting("The window is no longer shared, so nobody is being checked.");
    showNotification("callguard has stopped checking", captureError);
  };
  const title = queryOne("#meeting-title").value.trim();
  queryOne("#start form").reset();
  queryOne("#title-field").replaceChildren(createNameField("Name of the meeting", title, renameMeeting));
  queryOne("#summary").replaceChildren();
  setWarnings([]);
  [record, captureError] = [null, ""];
  view = new WindowView(queryOne("#results"), track, (face, name) => sendVideoRequest("name", { face, name }));
  openSocket(title);
  queryOne("#stop").focus();
  requestNotificationPermission();
}

/** Stop the capture and show the summary. An unacknowledged banner remains until the next meeting starts. */
async function stopMeeting(errorText) {
  closePanel();
  track.stop();
  view.close();
  [track, view, captureError] = [null, null, errorText];
  verification.show({ phase: "closed" });
  openSocket();
  queryOne("#meeting-title").focus({ preventScroll: true }); // An error or a banner may be above it.
  const summary = record && await fetchSummary(record.token, record.room).catch(() => null);
  if (summary && !track) queryOne("#summary").replaceChildren(createSummary(record.token, summary));
}

function handleWarnings(message) {
  const previousId = warnings.at(-1)?.id;
  setWarnings(mergeWarnings(warnings, message.warnings));
  if (warnings.at(-1)?.id !== previousId) showNotification(queryOne("#warning-title").textContent, queryOne("#warning-advice").textContent);
}

function handleMessage(message) {
  switch (message.type) {
    case "checked":
    case "status":
      notifyOfNotices(message.faces);
      return view?.render(message, warnings);
    case "verification":
      return verification.show(message);
    case "warnings":
      return handleWarnings(message);
    case "joined":
      [isJoined, relayError] = [true, ""];
      if (track) record = message;
      return updateConnection();
    case "lost":
    case "ended":
      relayError = message.reason ?? NOT_RUNNING_TEXT;
      if (isJoined && track) showNotification("callguard has stopped checking", relayError);
      isJoined = false;
      return updateConnection();
  }
}

openSocket();
bindWarnings(() => setWarnings(acknowledgeWarnings(warnings, signalling)));
queryOne("#start form").onsubmit = (event) => {
  event.preventDefault();
  startMeeting();
};
queryOne("#stop").onclick = () => stopMeeting("");
queryOne("#keep-on-top").onclick = () => openPanel(queryOne("#results"));
queryOne("#allow-notifications").onclick = requestNotificationPermission;
queryOne("#copy-link").onclick = () => copyLink(`${pairing.address}#${pairing.token}`, "Copied");
addEventListener("hashchange", () => location.reload());
addEventListener("beforeunload", (event) => track && event.preventDefault());

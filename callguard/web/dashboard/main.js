// The dashboard: the call lists or, with ?room=, one call's record. Live warnings are shown above either.

import { fetchJson, getRoomPath, sendRequest } from "../shared/api.js";
import { createActionButton, queryOne, setText, showScreen } from "../shared/dom.js";
import { formatModels } from "../shared/labels.js";
import { createSummary, fetchSummary } from "../record/summary.js";
import { CallList } from "./call-list.js";
import { bindCreateCall } from "./create-call.js";
import { renderLiveWarnings } from "./live-warnings.js";
import { signIn, signOut } from "./sign-in.js";

const POLL_INTERVAL_MS = 2000;
const SEARCH_DEBOUNCE_MS = 150;
const MAX_PAGE_SIZE = 200;

const parameters = new URLSearchParams(location.search);
const { key, operator } = await signIn();
let lists = [];

function showError(text) {
  queryOne("#error").hidden = !text;
  setText(queryOne("#error"), text);
}

function refreshLists() {
  return Promise.all(lists.map((list) => list.refresh(queryOne("#search").value.trim()))).catch((error) => showError(error.message));
}

function showCalls() {
  lists = ["live", "planned", "ended"].map((status) => new CallList(key, status, refreshLists));
  queryOne("#models").before(...lists.map((list) => list.element));
  setText(queryOne("#models"), `${formatModels(operator.models)}. ${operator.model_hint ?? ""}`);
  let searchTimer;
  queryOne("#search").oninput = () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(refreshLists, SEARCH_DEBOUNCE_MS);
  };
  showScreen("calls");
  bindCreateCall(key, refreshLists);
  if (parameters.has("new")) {
    history.replaceState(null, "", location.pathname);
    queryOne("#new-call").click();
  }
}

async function showRecord(room) {
  async function deleteRecord() {
    if (!confirm("Delete everything that is stored about this call? A call in progress is ended. This cannot be undone.")) return;
    await sendRequest(key, "DELETE", getRoomPath(room, "record"));
    location.replace("dashboard");
  }

  showScreen("record");
  try {
    queryOne("#summary").append(createSummary(key, await fetchSummary(key, room)));
    queryOne("#record").append(createActionButton("Delete this record", deleteRecord, { className: "small danger" }));
  } catch (error) {
    setText(queryOne("#summary"), error.message);
  }
}

async function pollLiveCalls() {
  try {
    renderLiveWarnings(key, (await fetchJson(key, "GET", `rooms?status=live&limit=${MAX_PAGE_SIZE}`)).rooms);
    showError("");
    if (!document.hidden) await refreshLists();
  } catch (error) {
    if (error.status === 401) return signOut();
    showError(`${error.message} This page is out of date, and shows no new warnings. Trying again…`);
  }
  setTimeout(pollLiveCalls, POLL_INTERVAL_MS);
}

queryOne("#header").hidden = false;
Object.assign(queryOne("#pairing-link"), { href: operator.pairing_link, hidden: !operator.pairing_link });
setText(queryOne("#sign-out bdi"), `(${operator.name})`);
queryOne("#sign-out").onclick = signOut;
if (parameters.has("room")) showRecord(parameters.get("room"));
else showCalls();
pollLiveCalls();

// The call page's entry point: from the link, through the lobby and the call, to the end screen.

import { fetchJson } from "../shared/api.js";
import { setPageTitle } from "../shared/page-title.js";
import { Call } from "./call.js";
import { bindDevices, bindEndpoints, bindInvitation } from "./controls.js";
import { Devices } from "./devices.js";
import { showEndScreen } from "./end-screen.js";
import { getToken, isSummaryAddress, setHostAddress } from "./link.js";
import { runLobby } from "./lobby.js";
import { showRetentionNotice } from "./retention-notice.js";

async function main() {
  const token = getToken();
  if (!token) return location.replace("dashboard");
  let link;
  try {
    link = await fetchJson(token, "GET", "link");
  } catch (error) {
    return showEndScreen(token, error.status === 401 ? { code: "invalid_link", reason: error.message } : { code: "unreachable" });
  }

  const { role, room, title, invitation, drill: isDemo, kept: retention, ...endpoints } = link;
  document.body.dataset.as = role;
  document.body.toggleAttribute("data-demo", isDemo);
  setPageTitle("name", title ? `${title} - callguard` : "");
  if (role === "host") {
    if (isSummaryAddress()) return showEndScreen(token, { code: "left" });
    bindInvitation(invitation);
    bindEndpoints(endpoints);
    setHostAddress(token, invitation);
  }
  const devices = new Devices();
  showRetentionNotice(retention);
  bindDevices(devices);
  // The demo needs neither the host's name nor their camera.
  const name = isDemo && role === "host" ? "Host" : await runLobby(role, title, devices);
  const onEnd = (ending) => {
    devices.stop();
    showEndScreen(token, ending);
  };
  new Call({ token, room, name, role, pictures: retention.pictures, devices, onEnd });
}

addEventListener("hashchange", () => location.reload());
main();

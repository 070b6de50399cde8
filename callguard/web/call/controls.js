// The buttons, pickers and previews that the lobby and the call share.

import { copyInvitation } from "../shared/clipboard.js";
import { queryAll, cloneTemplate, queryOne, setIcon, setText } from "../shared/dom.js";

const BUTTONS = {
  audio: { icon: "microphone", on: "Mute", off: "Unmute" },
  video: { icon: "camera", on: "Stop video", off: "Start video" },
};

export function bindDevices(devices) {
  for (const container of queryAll("[data-device-buttons]")) container.append(cloneTemplate("device-buttons"));
  for (const button of queryAll("[data-kind]")) button.onclick = () => devices.toggle(button.dataset.kind);
  for (const button of queryAll("[data-retry]")) button.onclick = () => devices.retry();
  queryOne("#dismiss-problem").onclick = () => devices.clearErrors();
  devices.addEventListener("change", () => renderDevices(devices));
  renderDevices(devices);
}

function renderDevices(devices) {
  for (const button of queryAll("[data-kind]")) {
    const appearance = BUTTONS[button.dataset.kind];
    const on = devices.isEnabled(button.dataset.kind);
    button.classList.toggle("off", !on);
    setIcon(button, on ? appearance.icon : `${appearance.icon}-off`);
    setText(queryOne("span", button), on ? appearance.on : appearance.off);
  }
  for (const notice of queryAll("[data-device-problem]")) {
    notice.hidden = !devices.errorText;
    setText(queryOne("p", notice), devices.errorText);
  }
  const camera = devices.tracks.video;
  queryOne("#self").hidden = !camera;
  for (const video of queryAll("video.mirrored")) {
    if (video.srcObject?.getTracks()[0] !== camera) video.srcObject = camera && new MediaStream([camera]);
  }
}

export function bindEndpoints(endpoints) {
  for (const field of queryAll("[data-endpoint]")) {
    const [protocol, part] = field.dataset.endpoint.split(" ");
    field.value = endpoints[protocol][part];
    field.onfocus = () => field.select();
  }
  queryOne("#show-endpoints").onclick = () => queryOne("#endpoints").showModal();
}

/** `token` is the guests' token. */
export function bindInvitation(token) {
  for (const button of queryAll("[data-invite]")) button.onclick = () => copyInvitation(new URL(`./#${token}`, location).href);
}

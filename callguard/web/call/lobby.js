// Before the call: the notice, the name and the camera preview.

import { queryAll, queryOne, setText, showScreen } from "../shared/dom.js";

/** Resolves with the user's name once they choose to join. */
export async function runLobby(role, title, devices) {
  setText(queryOne("#lobby-title"), role === "host" ? "Start your guarded call" : "You are invited to a call");
  setText(queryOne("#lobby-call-title"), title ?? "");
  if (role === "host") queryOne("#join-button").removeAttribute("aria-describedby");
  showScreen("lobby");
  queryOne("#name").value = sessionStorage.getItem("name") ?? "";
  queryOne("#name").focus({ preventScroll: true });

  const listeners = new AbortController();
  let stopMeter;
  const renderDevices = () => {
    queryOne("#preview-note").hidden = devices.isEnabled("video");
    setText(queryOne("#preview-note"), "Your camera is off. You can still join.");
    stopMeter?.();
    stopMeter = startLevelMeter(devices.tracks.audio);
    fillPickers(devices);
  };
  devices.addEventListener("change", renderDevices, { signal: listeners.signal });
  devices.start();

  await new Promise((resolve) => {
    queryOne("#join").onsubmit = (event) => {
      event.preventDefault();
      resolve();
    };
  });
  listeners.abort();
  stopMeter?.();
  const name = queryOne("#name").value.trim();
  sessionStorage.setItem("name", name);
  return name;
}

async function fillPickers(devices) {
  const deviceInfos = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  for (const picker of queryAll("[data-picker]")) {
    const kind = picker.dataset.picker;
    const current = devices.tracks[kind]?.getSettings().deviceId;
    const options = deviceInfos
      .filter((device) => device.kind === `${kind}input` && device.label)
      .map((device) => new Option(device.label, device.deviceId, false, device.deviceId === current));
    picker.replaceChildren(...(options.length ? options : [new Option("None")]));
    picker.disabled = !options.length;
    picker.onchange = () => devices.selectDevice(kind, picker.value);
  }
}

/** Show the level of the audio `track` on the meter. Returns a function that stops the meter. */
function startLevelMeter(track) {
  queryOne("#level").value = 0;
  if (!track) return undefined;
  const context = new AudioContext();
  const analyser = new AnalyserNode(context);
  const samples = new Float32Array(analyser.fftSize);
  context.createMediaStreamSource(new MediaStream([track])).connect(analyser);
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    queryOne("#level").value = Math.sqrt(Math.max(0, ...samples));
  }, 100);
  return () => {
    clearInterval(timer);
    context.close();
  };
}

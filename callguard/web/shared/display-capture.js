// Asks the user for a window or a tab to capture.

export const supportsDisplayCapture = Boolean(navigator.mediaDevices?.getDisplayMedia);

/**
 * Resolve with a video track that satisfies `constraints`. Rejects with an error whose message is for the user.
 * Unless `allowMonitor` is set a whole screen is refused, because it would contain this page and its results.
 */
export async function captureDisplay(constraints, { allowMonitor = false, keepFocus = false } = {}) {
  if (!supportsDisplayCapture) {
    throw new Error("This browser can’t share a window here. Use a desktop browser, on callguard’s own machine or over HTTPS.");
  }
  const controller = window.CaptureController && new CaptureController();
  if (keepFocus) controller?.setFocusBehavior?.("no-focus-change");
  const options = {
    video: constraints,
    selfBrowserSurface: "exclude",
    monitorTypeSurfaces: allowMonitor ? "include" : "exclude",
    surfaceSwitching: "exclude",
    controller,
  };
  const stream = await navigator.mediaDevices.getDisplayMedia(options).catch((error) => {
    if (error.name !== "NotAllowedError") throw new Error(`That window can’t be captured: ${error.message}`);
    throw new Error("Nothing was shared. If you did pick a window, let this browser record the screen in the system’s settings.");
  });
  const [track] = stream.getVideoTracks();
  if (!allowMonitor && track.getSettings().displaySurface === "monitor") {
    track.stop();
    throw new Error("Pick one window, not the whole screen: callguard’s own results would be in the picture.");
  }
  return track;
}

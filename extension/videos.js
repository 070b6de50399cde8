// Finds the remote participants' videos in a meeting's page.

const MIN_SIDE_PX = 40;
const MIN_SURFACE_SIDE_PX = 150;

/**
 * Return `remote`, which maps each remote track, largest first, to its viewport rectangle; `ownVideoCount`, the number
 * of the user's own videos; and `hasOpaqueSurface`, whether a canvas or a cross-origin frame could be showing a video.
 */
export function findVideos() {
  const candidates = [];
  let ownVideoCount = 0;
  let hasOpaqueSurface = false;
  for (const element of iterateSurfaces(document)) {
    if (!element.checkVisibility({ visibilityProperty: true })) continue;
    const { mirrored, ...rect } = getVisibleRect(element);
    const shorterSide = Math.min(rect.width, rect.height);
    if (element.localName !== "video") {
      hasOpaqueSurface ||= !mirrored && shorterSide >= MIN_SURFACE_SIDE_PX;
      continue;
    }
    const track = element.srcObject?.getVideoTracks?.().find(({ readyState }) => readyState === "live");
    if (!track || !element.videoWidth || shorterSide < MIN_SIDE_PX) continue;
    // A camera with a blurred background is a canvas track, which is recognisable only by being mirrored.
    const { groupId, displaySurface } = track.getSettings();
    if (groupId || displaySurface || mirrored) ownVideoCount++;
    else candidates.push([track, rect]);
  }
  const remote = new Map();
  for (const [track, rect] of candidates.sort(([, a], [, b]) => b.width * b.height - a.width * a.height)) {
    if (!remote.has(track)) remote.set(track, rect);
  }
  return { remote, ownVideoCount, hasOpaqueSurface };
}

/** Yield each video, canvas and cross-origin frame under `root`, including open shadow roots and same-origin frames. */
function* iterateSurfaces(root) {
  for (const element of root.querySelectorAll("*")) {
    const innerRoot = element.shadowRoot ?? (element.localName === "iframe" && element.contentDocument);
    if (innerRoot) yield* iterateSurfaces(innerRoot);
    else if (["video", "canvas", "iframe"].includes(element.localName)) yield element;
  }
}

/** Return the rectangle of `element` after clipping by its ancestors, and whether they mirror it. */
function getVisibleRect(element) {
  let { left, top, right, bottom } = element.getBoundingClientRect();
  let mirrored = false;
  const clip = (to) => {
    [left, top] = [Math.max(left, to.left), Math.max(top, to.top)];
    [right, bottom] = [Math.min(right, to.right), Math.min(bottom, to.bottom)];
  };
  const view = element.ownerDocument.defaultView;
  let position = false; // Positioned elements are not clipped by every ancestor.
  for (let node = element; node; node = node.assignedSlot ?? node.parentElement ?? node.parentNode.host) {
    const style = view.getComputedStyle(node);
    const { a, b, c, d } = new DOMMatrix(style.transform);
    const [scaleX, scaleY = scaleX] = style.scale.split(" ").map(parseFloat);
    if (a * d - b * c < 0 !== scaleX * scaleY < 0) mirrored = !mirrored;
    if (position === "fixed" || (position === "absolute" && style.position === "static")) continue;
    if (style.overflow !== "visible" && !["html", "body"].includes(node.localName)) clip(node.getBoundingClientRect());
    position = style.position;
  }
  clip({ left: 0, top: 0, right: view.innerWidth, bottom: view.innerHeight });
  for (let inner = view; inner !== window; inner = inner.parent) {
    const { x, y } = inner.frameElement.getBoundingClientRect();
    [left, right, top, bottom] = [left + x, right + x, top + y, bottom + y];
  }
  return { left, top, width: right - left, height: bottom - top, mirrored };
}

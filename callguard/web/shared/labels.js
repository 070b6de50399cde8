// The text that a host reads for the relay's states, cues and other enumerated values.

import { formatTime } from "./dom.js";

export const STATE_LABELS = {
  suspect: "Possible deepfake",
  not_checked: "Not being checked",
  cannot_tell: "Cannot tell",
  checking: "Checking…",
  no_signs: "No signs of forgery",
};
export const OUTCOME_LABELS = {
  suspect: "Possible deepfake",
  cannot_tell: "Cannot tell",
  not_checked: "Not checked",
  checking: "Checking",
  no_signs: "No signs",
};
const VERIFY_POLICY_LABELS = {
  manual: "Only when I press Verify now",
  on_admission: "As soon as they join",
  when_inconclusive: "When the result stays inconclusive",
  always: "On joining, and when inconclusive",
};
/** By the `match` of an earlier warning, most certain first. */
const EARLIER_WARNING_FORMATS = {
  browser: (name, time) => `Raised a warning at ${time}, as ${name}.`,
  name: (name, time) => `Someone named ${name} raised a warning at ${time}.`,
  invitation: (name, time) => `May be ${name}, who raised a warning at ${time} and left.`,
};
const MAX_PIN_SUGGESTIONS = 3;
const CUE_LABELS = { flicker: "Face flickers", looped: "Looped video", still_picture: "Still picture" };

/** Return the headline of a face or a stream. A cue replaces "Cannot tell", but never a warning. */
export const formatHeadline = ({ state, cues }) => (state === "cannot_tell" && CUE_LABELS[cues[0]]) || STATE_LABELS[state];

export const formatModels = (models) => (models.length ? `Checked by ${new Intl.ListFormat("en").format(models)}` : "");

export const createVerifyPolicyOptions = () => Object.entries(VERIFY_POLICY_LABELS).map(([policy, label]) => new Option(label, policy));

/** Return where the centre of `box` (left, top, width and height, as fractions) lies, such as "top left". */
export function formatPosition([left, top, width, height]) {
  const selectName = (centre, names) => names[(centre > 0.4) + (centre > 0.6)];
  const row = selectName(top + height / 2, ["top", "", "bottom"]);
  return `${row} ${selectName(left + width / 2, ["left", "", "right"])}`.trim() || "centre";
}

/** Return whom to pin among `faces`, or "" if none is too small to be classified. */
export function formatPinAdvice(faces) {
  const smallFaces = faces.filter((face) => face.too_small);
  if (!smallFaces.length) return "";
  if (smallFaces.length > MAX_PIN_SUGGESTIONS) {
    return `${smallFaces.length} faces are too small to check. In the meeting, pin the person you need to trust, or use its speaker view.`;
  }
  const subjects = new Set(smallFaces.map(({ name, box }) => name ?? `the person at the ${formatPosition(box)}`));
  return `Too small to check: ${new Intl.ListFormat("en").format(subjects)}. Pin them in the meeting, or enlarge its window.`;
}

/** Return a sentence about the most certain of a guest's `earlier` warnings, or "" if there are none. */
export function formatEarlierWarning(earlier) {
  for (const [match, format] of Object.entries(EARLIER_WARNING_FORMATS)) {
    const warning = earlier.findLast((candidate) => candidate.match === match);
    if (warning) return format(`“\u2068${warning.name}\u2069”`, formatTime(warning.warned_at_s));
  }
  return "";
}

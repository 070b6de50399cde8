// The form in which a host marks a warning as confirmed or as a false positive.

import { createElement, setText } from "../shared/dom.js";

const VERDICT_LABELS = { confirmed: "Confirmed", false_positive: "False positive" };
const MAX_NOTE_LENGTH = 2000;

/** Return a form that shows `review`, which may be null. `saveReview({verdict, note})` resolves with the stored review. */
export function createReviewForm(review, saveReview) {
  const outcome = createElement("p", { className: "review-outcome", role: "status" });
  const note = createElement("textarea", { rows: 1, maxLength: MAX_NOTE_LENGTH, value: review?.note ?? "" });
  const buttons = Object.entries(VERDICT_LABELS).map(([value, label]) => createElement("button", { value }, label));
  const form = createElement("form", { className: "review" }, createElement("label", {}, "Review note", note), ...buttons, outcome);

  function render(stored) {
    for (const button of buttons) button.ariaPressed = String(button.value === stored?.verdict);
    setText(outcome, stored ? `${VERDICT_LABELS[stored.verdict]}, reviewed by ${stored.by}.` : "Not reviewed.");
  }

  note.oninput = () => setText(outcome, "Choose Confirmed or False positive to save this note.");
  form.onsubmit = (event) => {
    event.preventDefault();
    saveReview({ verdict: event.submitter.value, note: note.value }).then(render, (error) => setText(outcome, `Not saved. ${error.message}`));
  };
  render(review);
  return form;
}

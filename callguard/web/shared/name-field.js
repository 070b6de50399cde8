// A text field that names a person or a meeting.

import { createElement, showToast } from "./dom.js";

export const MAX_NAME_LENGTH = 60;

/** Return a field that starts with `value`. Each edit is passed to `saveName(text)`; if that rejects, it is undone. */
export function createNameField(label, value, saveName) {
  const field = createElement("input", {
    className: "name-field", ariaLabel: label, placeholder: label, defaultValue: value ?? "", maxLength: MAX_NAME_LENGTH, autocomplete: "off",
  });
  field.onchange = async () => {
    const text = field.value.trim();
    try {
      if (text) await saveName(text);
      field.value = field.defaultValue = text || field.defaultValue;
    } catch (error) {
      field.value = field.defaultValue;
      showToast(error.message);
    }
  };
  return field;
}

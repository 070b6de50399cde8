// Copies a link to the clipboard.

import { createElement, showToast } from "./dom.js";

/** Copy `link` and show `confirmation`. If the browser denies clipboard access, show `link` selected in a dialog. */
export async function copyLink(link, confirmation) {
  try {
    await navigator.clipboard.writeText(link);
    showToast(confirmation);
  } catch {
    const field = createElement("input", { readOnly: true, value: link });
    const dialog = createElement("dialog", { className: "card", ariaLabel: "Copy this link", onclose: () => dialog.remove() },
      createElement("label", {}, "Copy this link", field),
      createElement("form", { method: "dialog" }, createElement("button", {}, "Close")));
    document.body.appendChild(dialog).showModal();
    field.select();
  }
}

export const copyInvitation = (link) => copyLink(link, "Invitation copied. Send it to your guests.");

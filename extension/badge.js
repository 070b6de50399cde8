// The toolbar button's badge. A meeting's page can cover or remove the overlay, but not this.

const COLOURS = { "!": "#b91c1c", "?": "#ffc14d" };
const DEFAULT_COLOUR = "#3a4351";

/** Show `text` on the button of tab `tabId`, with `title` as its tooltip. */
export function setBadge(tabId, text, title) {
  // These reject only if the tab has just been closed.
  Promise.allSettled([
    chrome.action.setBadgeText({ tabId, text }),
    chrome.action.setBadgeBackgroundColor({ tabId, color: COLOURS[text] ?? DEFAULT_COLOUR }),
    chrome.action.setTitle({ tabId, title }),
  ]);
}

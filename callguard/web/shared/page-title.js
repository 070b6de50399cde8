// The tab's title, which shows the most urgent of several texts.

const texts = { warning: "", waiting: "", name: "", product: "callguard" };

/** Set the text of `level`: "warning", "waiting" or "name", in order of priority. An empty `text` clears it. */
export function setPageTitle(level, text) {
  texts[level] = text;
  document.title = Object.values(texts).find(Boolean);
}

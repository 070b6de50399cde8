// DOM helpers. Strings are inserted as text nodes only, never parsed as HTML.

export const queryOne = (selector, root = document) => root.querySelector(selector);
export const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
export const cloneTemplate = (id) => queryOne(`template#${id}`).content.cloneNode(true);
export const formatSentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");
export const formatTime = (epochS) => new Date(epochS * 1000).toLocaleTimeString([], { timeStyle: "short" });
export const formatDateTime = (epochS) => new Date(epochS * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function setText(element, text) {
  // Assigning identical text would make a screen reader repeat it.
  if (element.textContent !== text) element.textContent = text;
}

export function setIcon(root, name) {
  const use = queryOne("use", root);
  const href = `web/shared/icons.svg#${name}`;
  if (use.getAttribute("href") !== href) use.setAttribute("href", href);
}

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Return a new `tag` element with `properties` assigned. Strings among `children` become text nodes. */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const createSvgElement = (tag, attributes = {}) =>
  setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

export function createIcon(name) {
  const icon = createSvgElement("svg", { class: "icon", "aria-hidden": true });
  icon.append(createSvgElement("use"));
  if (name) setIcon(icon, name);
  return icon;
}

/** Return a button that calls the async `action`, one call at a time, and shows a rejection in a toast. */
export function createActionButton(label, action, properties = {}) {
  let pending;
  const onclick = () => (pending ??= action().catch(showErrorToast).finally(() => (pending = null)));
  return createElement("button", { type: "button", onclick, ...properties }, label);
}

/** Make `elements` the children of `parent`. An equal existing child is kept, and with it the focus. */
export function updateChildren(parent, elements) {
  const existing = [...parent.children];
  const children = elements.map((element) => existing.find((child) => child.isEqualNode(element)) ?? element);
  for (const child of existing) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => child === parent.children[index] || parent.insertBefore(child, parent.children[index] ?? null));
}

export function showScreen(id) {
  for (const screen of queryAll("main")) screen.hidden = screen.id !== id;
  queryOne(`#${id} h1`).focus();
}

const TOAST_DURATION_MS = 5000;

/** Show `text` briefly. An open dialog hides the page's toast, so it may have its own. */
export function showToast(text) {
  const toast = queryOne("dialog[open] .toast") ?? queryOne("#toast");
  toast.textContent = text;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (toast.textContent = ""), TOAST_DURATION_MS);
}

export const showErrorToast = (error) => showToast(error.message);

/** Write `text` to the page's polite live region. */
export const announceToScreenReader = (text) => setText(queryOne("#announcement"), text);

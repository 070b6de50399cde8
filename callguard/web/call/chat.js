// Text chat. The relay stores no messages, so a page shows only those that it received.

import { announceToScreenReader, createElement, formatTime, queryOne, setText, showErrorToast } from "../shared/dom.js";

const MAX_MESSAGE_COUNT = 500;

export class Chat {
  /** This page's participant id. */
  ownId;
  #panel = queryOne("#chat");
  #log = queryOne("#chat-log");
  #field = queryOne("#chat-text");
  #toggleButton = queryOne("#toggle-chat");
  #unreadCount = 0;

  constructor(signalling) {
    this.signalling = signalling;
    this.#toggleButton.onclick = () => this.#setOpen(this.#panel.hidden);
    this.#field.form.onsubmit = (event) => {
      event.preventDefault();
      this.#sendMessage();
    };
    this.#field.onkeydown = (event) => {
      if (event.key === "Escape") this.#setOpen(false);
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#sendMessage();
    };
  }

  setEnabled(isEnabled) {
    this.#toggleButton.disabled = !isEnabled && !this.#log.children.length && this.#panel.hidden;
  }

  /** Append a `chat` message. */
  addMessage({ participant, name, text, sent_at_s: sentAtS }) {
    const isOwn = participant === this.ownId;
    const isAtEnd = this.#log.scrollHeight - this.#log.scrollTop - this.#log.clientHeight < 40;
    const heading = createElement("p", { className: "footnote" }, createElement("bdi", {}, isOwn ? `${name} (you)` : name), `, ${formatTime(sentAtS)}`);
    this.#log.append(createElement("div", {}, heading, createElement("p", { className: "chat-text", dir: "auto" }, text)));
    if (this.#log.children.length > MAX_MESSAGE_COUNT) this.#log.firstElementChild.remove();
    if (isOwn || isAtEnd) this.#log.scrollTop = this.#log.scrollHeight;
    if (!this.#panel.hidden) return;
    this.#setUnreadCount(this.#unreadCount + 1);
    announceToScreenReader(`${name} wrote in the chat.`);
  }

  async #sendMessage() {
    const text = this.#field.value;
    if (!text.trim()) return;
    if (text.length > this.#field.dataset.maxLength) {
      // A maxlength attribute would silently truncate pasted text.
      return showErrorToast(new Error(`A message can have ${this.#field.dataset.maxLength} characters, and this one has ${text.length}.`));
    }
    this.#field.value = "";
    try {
      await this.signalling.request("chat", { text });
    } catch (error) {
      this.#field.value = text + this.#field.value;
      showErrorToast(error);
    }
  }

  #setOpen(isOpen) {
    this.#panel.hidden = !isOpen;
    this.#toggleButton.ariaExpanded = String(isOpen);
    this.#setUnreadCount(0);
    this.#log.scrollTop = this.#log.scrollHeight;
    (isOpen ? this.#field : this.#toggleButton).focus();
  }

  #setUnreadCount(count) {
    this.#unreadCount = count;
    setText(queryOne("#unread-count"), count ? `${count} new` : "");
  }
}

// The host's list of guests who are waiting for admission.

import { announceToScreenReader, cloneTemplate, queryAll, queryOne, setText, showErrorToast } from "../shared/dom.js";
import { formatEarlierWarning } from "../shared/labels.js";
import { setPageTitle } from "../shared/page-title.js";

/** Longer than a double click, whose second click would land on the row that moved under the pointer. */
const CLICK_LOCKOUT_MS = 600;

export class WaitingRoom {
  /** The call's warnings. A returning guest's row shows their latest. */
  warnings = [];
  #container = queryOne("#waiting-room");
  #rows = new Map();
  #present = [];
  #readmittable = [];
  #lockoutTimer;

  constructor(signalling) {
    this.signalling = signalling;
  }

  setPresent(participants) {
    this.#present = [...participants];
    this.#readmittable = this.#readmittable.filter(({ id }) => !participants.some((participant) => participant.id === id));
  }

  /** The relay forgets its admissions when it restarts, so this page admits again the guests who were present. */
  handleDisconnect() {
    this.#readmittable.push(...this.#present.splice(0));
    this.setWaiting([]);
  }

  /** `guests` is the `waiting` list of a `door` message. */
  setWaiting(guests) {
    // A row belongs to one id and name, and is never reused, so that a click applies to the guest whom the host saw.
    const guestsByKey = new Map(guests.map((guest) => [`${guest.id}/${guest.name}`, guest]));
    for (const key of this.#rows.keys()) if (!guestsByKey.has(key)) this.#removeRow(key);
    for (const [key, guest] of guestsByKey) {
      if (!this.#rows.has(key)) this.#addRow(key, guest);
      const ownWarnings = this.warnings.filter(({ participant }) => participant === guest.id)
        .map(({ name, raised_at_s: warnedAtS }) => ({ name, warned_at_s: warnedAtS, match: "browser" }));
      setText(queryOne(".earlier", this.#rows.get(key)), formatEarlierWarning([...guest.earlier, ...ownWarnings]));
    }
    setPageTitle("waiting", guests.length ? `(${guests.length}) ${guests[0].name} is waiting to join` : "");
  }

  #sendDecision(type, participant) {
    this.signalling.request(type, { participant }).catch(showErrorToast);
  }

  #addRow(key, { id, name }) {
    const row = this.#container.appendChild(cloneTemplate("waiting-guest").firstElementChild);
    this.#rows.set(key, row);
    this.#container.scrollIntoView({ block: "nearest" });
    setText(queryOne("bdi", row), name);
    for (const button of queryAll("button", row)) {
      button.ariaLabel = `${button.textContent} ${name}`;
      button.onclick = ({ detail: clickCount }) => {
        if (clickCount < 2 && button.ariaDisabled !== "true") this.#sendDecision(button.value, id);
      };
    }
    if (this.#readmittable.some((participant) => participant.id === id && participant.name === name)) this.#sendDecision("admit", id);
    else announceToScreenReader(`${name} is waiting to join.`);
  }

  #removeRow(key) {
    const row = this.#rows.get(key);
    // The focus moves to a row and not to its button, so that a repeated key press decides nothing.
    if (row.matches(":focus-within")) (row.nextElementSibling ?? row.previousElementSibling ?? queryOne("#stage")).focus();
    row.remove();
    this.#rows.delete(key);
    this.#setLocked(true);
    clearTimeout(this.#lockoutTimer);
    this.#lockoutTimer = setTimeout(() => this.#setLocked(false), CLICK_LOCKOUT_MS);
  }

  #setLocked(isLocked) {
    for (const button of queryAll("button", this.#container)) button.ariaDisabled = String(isLocked);
  }
}

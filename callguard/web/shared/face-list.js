// Lists the faces of a captured meeting, each with its state and a field for its name.

import { createElement, createIcon, formatSentence, queryOne, setIcon, setText } from "./dom.js";
import { formatHeadline, formatPosition } from "./labels.js";
import { createNameField } from "./name-field.js";

export class FaceList {
  element = createElement("ul", { className: "faces", ariaLabel: "Each face" });
  #rows = new Map();

  /** `setName(faceId, name)` sends a name to the relay, and returns a promise. */
  constructor(setName) {
    this.setName = setName;
  }

  /** Render the `faces` of a status, in their order. `stream` is its stream's id, within which face ids are unique. */
  render({ stream, faces }) {
    const rows = new Map(faces.map((face) => {
      const key = `${stream}/${face.id}`;
      const row = this.#rows.get(key) ?? this.element.appendChild(this.#createRow(face));
      row.dataset.state = face.state;
      setIcon(row, face.state);
      setText(queryOne("strong", row), formatHeadline(face));
      setText(queryOne("bdi", row), face.name ?? "");
      setText(queryOne(".tag", row), formatPosition(face.box));
      setText(queryOne(".reasons", row), face.reasons.map(formatSentence).join(" "));
      return [key, row];
    }));
    for (const [key, row] of this.#rows) if (!rows.has(key)) row.remove();
    this.#rows = rows;
    // Moving a row would take the focus out of its field.
    const isOrdered = [...rows.values()].every((row, index) => this.element.children[index] === row);
    if (!isOrdered && !this.element.matches(":focus-within")) this.element.append(...rows.values());
  }

  #createRow({ id, name }) {
    const heading = createElement("p", {}, createElement("strong"), " ", createElement("bdi"), " ", createElement("span", { className: "tag" }));
    const field = createNameField("Name this person", name, (text) => this.setName(id, text));
    return createElement("li", {}, createIcon(), createElement("div", {}, heading, createElement("p", { className: "reasons" }), field));
  }
}

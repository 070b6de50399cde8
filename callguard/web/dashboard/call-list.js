// One paginated list of calls: the live, the planned or the ended ones.

import { fetchJson } from "../shared/api.js";
import { cloneTemplate, queryAll, queryOne, setText, updateChildren } from "../shared/dom.js";
import { createCallRow } from "./call-row.js";

const PAGE_SIZE = 25;
const HEADINGS = { live: "Live", planned: "Planned", ended: "Past" };

export class CallList {
  element = cloneTemplate("call-list").firstElementChild;
  #query = "";
  #offset = 0;
  #requestCount = 0;

  /** `key` is the operator key, and `status` selects the calls. `onChange` is called when the list needs a refresh. */
  constructor(key, status, onChange) {
    Object.assign(this, { key, status, onChange });
    this.element.ariaLabel = `${HEADINGS[status]} calls`;
    setText(queryOne("h2", this.element), HEADINGS[status]);
    for (const button of queryAll("[data-page]", this.element)) {
      button.hidden = true;
      button.onclick = () => {
        this.#offset = Math.max(0, this.#offset + PAGE_SIZE * button.dataset.page);
        onChange().then(() => this.element.scrollIntoView());
      };
    }
  }

  /** Fetch and render the current page of the calls that match `query`. A new `query` starts at the first page. */
  async refresh(query) {
    if (query !== this.#query) [this.#query, this.#offset] = [query, 0];
    const requestNumber = ++this.#requestCount;
    const parameters = new URLSearchParams({ status: this.status, q: query, limit: PAGE_SIZE, offset: this.#offset });
    const { rooms, has_more: hasMore } = await fetchJson(this.key, "GET", `rooms?${parameters}`);
    if (requestNumber !== this.#requestCount) return; // A later request supersedes this one.
    updateChildren(queryOne("ul", this.element), rooms.map((call) => createCallRow(this.key, call, this.onChange)));
    setText(queryOne("[data-empty]", this.element), rooms.length ? "" : query ? "None matches your search." : "None.");
    queryOne('[data-page="-1"]', this.element).hidden = !this.#offset;
    queryOne('[data-page="1"]', this.element).hidden = !hasMore;
  }
}

// Renders the stream status that the relay computes: its headline, reasons, face boxes and score chart.

import {
  announceToScreenReader, createElement, createIcon, createSvgElement, formatSentence, formatTime, queryOne, setAttributes, setIcon, setText,
} from "./dom.js";
import { formatHeadline, formatModels } from "./labels.js";
import { ScoreChart } from "./score-chart.js";

/** The only status that a page supplies itself, because the relay cannot send it. */
export const DISCONNECTED = { state: "not_checked", reasons: ["no video is reaching callguard"], cues: [], faces: [], models: [] };
const CUE_ADVICE = "It may be innocent. Ask them to turn their head or to wave.";
const DEFAULT_REASONS = {
  checking: "This takes a few seconds.",
  no_signs: "Nothing was found in the picture. That is not proof, and the voice is not checked.",
};

/** Return the explanation of a stream `status`, as sentences. */
export function formatReasons({ state, reasons, cues }) {
  const advice = state === "cannot_tell" && cues.length ? [CUE_ADVICE] : [];
  return [...reasons.map(formatSentence), ...advice].join(" ") || (DEFAULT_REASONS[state] ?? "");
}

function createStatusElement() {
  const create = (tag, className, ...children) => createElement(tag, { className }, ...children);
  const tags = ["warned", "verification-outcome"].map((className) => create("span", `tag ${className}`));
  const heading = create("p", "status-heading", create("strong", "state"), ...tags);
  const text = create("div", "status-text", heading, ...["earlier", "reasons", "models"].map((className) => create("p", className)));
  const plot = createSvgElement("svg", { viewBox: "0 0 600 100", preserveAspectRatio: "none", role: "img" });
  const caption = createElement("figcaption", { ariaHidden: "true" }, create("span", "since", "60 s ago"), create("span", "score"));
  return create("div", "status", createIcon(), text, create("figure", "score-chart", plot, caption));
}

export class StatusView {
  /** The subject of screen reader announcements. */
  name = "";
  #boxes = new Map();
  #chart;

  /** Append the view to `tile`, which contains a `video` and its `.boxes` SVG element. */
  constructor(tile) {
    this.tile = tile;
    tile.append(createStatusElement());
    this.#chart = new ScoreChart(queryOne(".score-chart", tile));
    this.render(DISCONNECTED);
  }

  /** Render a `checked` or `status` message. Only the former adds a point to the chart. */
  render(status) {
    const [headline, reasons] = [formatHeadline(status), formatReasons(status)];
    // The banner announces a warning.
    if (this.name && headline !== queryOne(".state", this.tile).textContent && status.state !== "suspect") {
      announceToScreenReader(`${this.name}: ${headline}. ${reasons}`);
    }
    this.tile.dataset.state = status.state;
    setIcon(queryOne(".status", this.tile), status.state);
    setText(queryOne(".state", this.tile), headline);
    setText(queryOne(".reasons", this.tile), reasons);
    setText(queryOne(".models", this.tile), formatModels(status.models));
    this.tile.toggleAttribute("data-inconclusive", Boolean(status.inconclusive));
    this.#drawBoxes(status.faces);
    if (status.type === "checked" && status.score !== null) this.#chart.addPoint(status.score, status.state);
  }

  /** Show the time of `warning`, the latest one about this stream's subject. Undefined clears it. */
  setWarning(warning) {
    setText(queryOne(".warned", this.tile), warning ? `Warned at ${formatTime(warning.raised_at_s)}` : "");
  }

  /** Show `earlierText`, about warnings under another identity, and `verification`, the last Verify now result or null. */
  setHistory(earlierText, verification) {
    setText(queryOne(".earlier", this.tile), earlierText);
    const tag = queryOne(".verification-outcome", this.tile);
    setText(tag, verification ? `Verify now: ${verification.words}` : "");
    tag.dataset.outcome = verification?.has_signs ? "signs" : verification?.outcome ?? "";
  }

  close() {
    this.#chart.close();
  }

  #drawBoxes(faces) {
    // With the video's own size as its view box, the SVG is letterboxed exactly as the video is.
    const { videoWidth, videoHeight } = queryOne("video", this.tile);
    const canvas = setAttributes(queryOne(".boxes", this.tile), { viewBox: `0 0 ${videoWidth || 1} ${videoHeight || 1}` });
    for (const [id, group] of this.#boxes) {
      if (faces.some((face) => face.id === id)) continue;
      group.remove();
      this.#boxes.delete(id);
    }
    for (const face of faces) {
      if (!this.#boxes.has(face.id)) {
        this.#boxes.set(face.id, canvas.appendChild(createSvgElement("g")));
        this.#boxes.get(face.id).append(createSvgElement("rect"), createSvgElement("text"));
      }
      const group = setAttributes(this.#boxes.get(face.id), { "data-state": face.state });
      const [x, y, width, height] = face.box.map((fraction, index) => fraction * (index % 2 ? videoHeight : videoWidth));
      const fontSize = Math.max(videoWidth, videoHeight) / 45;
      setAttributes(group.firstChild, { x, y, width, height, rx: fontSize / 2 });
      setAttributes(group.lastChild, { x, y: Math.max(fontSize, y - fontSize / 2), "font-size": fontSize });
      setText(group.lastChild, [face.name, faces.length > 1 && formatHeadline(face)].filter(Boolean).join(": "));
    }
  }
}

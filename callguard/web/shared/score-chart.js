// A chart of the last 60 seconds of a score, coloured by state. Intervals without a score are gaps.

import { queryOne, setText, createSvgElement } from "./dom.js";

const WINDOW_MS = 60_000;
const MAX_GAP_MS = 2000;
const REDRAW_INTERVAL_MS = 1000;

export class ScoreChart {
  #points = [];
  #timer = setInterval(() => this.#draw(), REDRAW_INTERVAL_MS);

  constructor(figure) {
    this.figure = figure;
  }

  addPoint(score, state) {
    this.#points.push({ timeMs: performance.now(), score, state });
    this.#draw();
  }

  close() {
    clearInterval(this.#timer);
  }

  #draw() {
    const now = performance.now();
    this.#points = this.#points.filter(({ timeMs }) => now - timeMs < WINDOW_MS);
    const formatCoordinates = ({ timeMs, score }) => `${(596 - (596 * (now - timeMs)) / WINDOW_MS).toFixed(1)} ${(90 - 80 * score).toFixed(1)}`;
    const paths = {};
    let last;
    for (const point of this.#points) {
      const from = last && point.timeMs - last.timeMs < MAX_GAP_MS ? last : point;
      paths[point.state] = `${paths[point.state] ?? ""}M${formatCoordinates(from)}L${formatCoordinates(point)}`;
      last = point;
    }
    const caption = last && now - last.timeMs < MAX_GAP_MS ? `Forgery score ${last.score.toFixed(2)}` : "No score";
    const chart = queryOne("svg", this.figure);
    chart.replaceChildren(...Object.entries(paths).map(([state, d]) => createSvgElement("path", { d, "data-state": state })));
    chart.setAttribute("aria-label", `The last 60 seconds, from 0 to 1. Now: ${caption}`);
    setText(queryOne(".score", this.figure), caption);
  }
}

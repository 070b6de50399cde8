// The tiles of the other participants: one for each camera, and one for each shared screen.

import { announceToScreenReader, queryAll, queryOne } from "../shared/dom.js";
import { Tile } from "./tile.js";

const getTileKey = (participantId, source) => `${participantId}/${source}`;

export class Stage {
  #tiles = new Map();
  #warnings = [];

  /** `isHost` adds the status and the controls to guests' tiles. `onChange` is called when a connection changes. */
  constructor(signalling, isHost, onChange) {
    Object.assign(this, { signalling, isHost, onChange });
    queryOne("#unmute-page").onclick = () => {
      for (const video of queryAll(".tile video")) video.muted = false;
      queryOne("#unmute-page").hidden = true;
    };
  }

  get errorText() {
    return [...this.#tiles.values()].find((tile) => tile.errorText)?.errorText ?? "";
  }

  setParticipants(participants) {
    const previousTiles = this.#tiles;
    this.#tiles = new Map();
    for (const participant of participants) {
      for (const source of participant.screen ? ["camera", "screen"] : ["camera"]) {
        const key = getTileKey(participant.id, source);
        const tile = previousTiles.get(key) ?? this.#createTile(participant, source);
        this.#tiles.set(key, tile);
        tile.update(participant);
      }
    }
    for (const [key, tile] of previousTiles) {
      if (this.#tiles.has(key)) continue;
      announceToScreenReader(`${tile.participant.name} ${tile.source === "screen" ? "stopped sharing" : "left"}.`);
      tile.remove();
    }
    this.setWarnings(this.#warnings);
  }

  /** Render a `checked` or `status` message. */
  renderStatus(status) {
    this.#tiles.get(getTileKey(status.participant, status.source))?.statusView?.render(status);
  }

  setWarnings(warnings) {
    this.#warnings = warnings;
    for (const [key, tile] of this.#tiles) {
      tile.statusView?.setWarning(warnings.findLast(({ participant, source }) => getTileKey(participant, source) === key));
    }
  }

  handleDisconnect() {
    for (const tile of this.#tiles.values()) tile.disconnect();
  }

  #createTile({ name, role }, source) {
    const canModerate = this.isHost && role !== "host";
    const tile = new Tile({ signalling: this.signalling, source, canModerate, isChecked: canModerate && role !== "viewer", onChange: this.onChange });
    queryOne(source === "screen" ? "#screens" : "#tiles").append(tile.element);
    announceToScreenReader(`${name} ${source === "screen" ? "is sharing their screen" : "joined"}.`);
    return tile;
  }
}

// The captured window: the positions of its faces, its status, and each face's own state.

import { cloneTemplate, queryOne, setText } from "../shared/dom.js";
import { FaceList } from "../shared/face-list.js";
import { formatPinAdvice } from "../shared/labels.js";
import { findWarning } from "../shared/meeting.js";
import { StatusView } from "../shared/status-view.js";

export class WindowView {
  #element = cloneTemplate("view").firstElementChild;

  /** Append the view of `track` to `parent`. `setName(faceId, name)` sends a face's name to the relay. */
  constructor(parent, track, setName) {
    // Only a tab's video is shown, because the browser never offers this tab. A window could contain this page or lie
    // under it, and the faces shown here would then be analysed a second time.
    this.#element.dataset.surface = track.getSettings().displaySurface;
    queryOne("video", this.#element).srcObject = new MediaStream([track]);
    this.statusView = new StatusView(queryOne(".tile", this.#element));
    this.statusView.name = "The meeting";
    this.faceList = new FaceList(setName);
    queryOne(".face-column", this.#element).append(this.faceList.element);
    parent.append(this.#element);
  }

  render(status, warnings) {
    this.statusView.render(status);
    this.statusView.setWarning(findWarning(warnings, status));
    this.faceList.render(status);
    setText(queryOne(".pin-advice", this.#element), formatPinAdvice(status.faces));
  }

  close() {
    this.statusView.close();
    this.#element.remove();
  }
}

// The parts of the call screen that only a host has: warnings, the waiting room, Verify now and the call's settings.

import { queryOne, setText, showErrorToast } from "../shared/dom.js";
import { createVerifyPolicyOptions, formatModels } from "../shared/labels.js";
import { VerificationView } from "../shared/verification.js";
import { acknowledgeWarnings, mergeWarnings } from "../shared/warning-list.js";
import { bindWarnings, renderWarnings } from "../shared/warnings.js";
import { WaitingRoom } from "./waiting-room.js";

export class HostPanel {
  #storageKey;
  #warnings;
  #policy;

  /** `stage` shows each participant's latest warning on their tile. */
  constructor(signalling, room, stage) {
    this.stage = stage;
    this.waitingRoom = new WaitingRoom(signalling);
    this.verification = new VerificationView((command, step) => signalling.request("verify", { deed: command, step }).catch(showErrorToast));
    queryOne("#side").prepend(this.verification.element);

    this.#storageKey = `warnings ${room}`;
    this.#setWarnings(JSON.parse(sessionStorage.getItem(this.#storageKey) ?? "[]"));
    bindWarnings(() => this.#setWarnings(acknowledgeWarnings(this.#warnings, signalling)));

    const policySelect = queryOne("#verify-policy");
    policySelect.append(...createVerifyPolicyOptions());
    policySelect.onchange = () => signalling.request("set_verify_policy", { policy: policySelect.value }).catch((error) => {
      policySelect.value = this.#policy;
      showErrorToast(error);
    });
    queryOne("#show-settings").onclick = () => queryOne("#settings").showModal();
    queryOne("#end-call").onclick = () => {
      if (confirm("End the call for everyone? Its invitation will stop working.")) signalling.request("end").catch((error) => {
        // A successful request gets no reply if the `ended` message closes the socket first.
        if (!queryOne("#call").hidden) showErrorToast(error);
      });
    };
  }

  handleMessage(message) {
    switch (message.type) {
      case "room":
        this.#policy = queryOne("#verify-policy").value = message.verify_policy;
        setText(queryOne("#models"), `${formatModels(message.models)}.`);
        return this.waitingRoom.setPresent(message.participants);
      case "door":
        return this.waitingRoom.setWaiting(message.waiting);
      case "warnings":
        return this.#setWarnings(mergeWarnings(this.#warnings, message.warnings));
      case "verification":
        return this.verification.show(message);
      case "lost":
        this.waitingRoom.handleDisconnect();
        return this.verification.handleDisconnect();
    }
  }

  close() {
    this.waitingRoom.setWaiting([]);
    this.verification.element.remove();
  }

  #setWarnings(warnings) {
    this.#warnings = warnings;
    sessionStorage.setItem(this.#storageKey, JSON.stringify(warnings));
    renderWarnings(warnings);
    this.stage.setWarnings(warnings);
    this.waitingRoom.warnings = warnings;
  }
}

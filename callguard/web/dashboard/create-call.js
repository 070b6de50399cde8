// The "New call" dialog, and the dialog that then shows the call's links.

import { fetchJson } from "../shared/api.js";
import { copyInvitation } from "../shared/clipboard.js";
import { formatDateTime, queryAll, queryOne, setText } from "../shared/dom.js";
import { createVerifyPolicyOptions } from "../shared/labels.js";

const MAX_LEAD_TIME_MS = 365 * 86_400_000;

/** `key` is the operator key. `onCreate` is called after each new call. */
export function bindCreateCall(key, onCreate) {
  const [dialog, form, submitButton] = ["#create", "#create form", "#create .primary"].map((selector) => queryOne(selector));
  queryOne("#verify-policy").append(...createVerifyPolicyOptions());
  for (const field of queryAll("#created input")) field.onfocus = () => field.select();
  queryOne("#cancel-create").onclick = () => dialog.close();
  queryOne("#new-call").onclick = () => {
    form.reset();
    queryOne("#starts-at").max = new Date(Date.now() + MAX_LEAD_TIME_MS).toISOString().slice(0, 16);
    setText(queryOne(".form-error", form), "");
    dialog.showModal();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const startsAt = queryOne("#starts-at").value;
    submitButton.disabled = true;
    try {
      const call = await fetchJson(key, "POST", "rooms", {
        title: queryOne("#call-title").value.trim(),
        starts_at_s: startsAt ? Date.parse(startsAt) / 1000 : undefined,
        verify_policy: queryOne("#verify-policy").value,
      });
      dialog.close();
      showLinks(call);
      onCreate();
    } catch (error) {
      setText(queryOne(".form-error", form), error.message);
    }
    submitButton.disabled = false;
  };
}

function showLinks({ title, host, guest, expires_s: expiresS }) {
  setText(queryOne("#created-title bdi"), title);
  setText(queryOne("#link-expiry"), `Both work until the call is ended, or until ${formatDateTime(expiresS)}.`);
  queryOne("#guest-link").value = guest;
  queryOne("#host-link").value = queryOne("#join-now").href = host;
  queryOne("#copy-invitation").onclick = () => copyInvitation(guest);
  queryOne("#created").showModal();
}

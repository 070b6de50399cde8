// Obtains the operator key: from the link's fragment, from local storage, or from the sign-in form.

import { fetchJson } from "../shared/api.js";
import { queryOne, setText, showScreen } from "../shared/dom.js";

const STORAGE_KEY = "operator-key";

/** Resolve with the `key` and its `operator` once the relay has accepted a key. */
export function signIn() {
  const initialKey = decodeURIComponent(location.hash.slice(1)) || localStorage.getItem(STORAGE_KEY);
  // The key is removed from the address bar, where a shared screen would show it.
  history.replaceState(null, "", location.pathname + location.search);
  addEventListener("hashchange", () => location.reload());

  return new Promise((resolve) => {
    async function submitKey(key) {
      try {
        const operator = await fetchJson(key, "GET", "operator");
        localStorage.setItem(STORAGE_KEY, key);
        resolve({ key, operator });
      } catch (error) {
        setText(queryOne("#sign-in .form-error"), error.message);
        showScreen("sign-in");
      }
    }

    queryOne("#sign-in form").onsubmit = (event) => {
      event.preventDefault();
      submitKey(queryOne("#key").value.trim());
    };
    if (initialKey) submitKey(initialKey);
    else showScreen("sign-in");
  });
}

/** Also forgets the host tokens and the pairing that this browser stores. */
export function signOut() {
  localStorage.clear();
  location.reload();
}

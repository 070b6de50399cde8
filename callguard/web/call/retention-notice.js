// Shows participants what the relay stores about a call.

import { formatCount, queryAll, setText } from "../shared/dom.js";

export function showRetentionNotice({ days, pictures }) {
  document.body.toggleAttribute("data-pictures", pictures);
  const period = formatCount(days, "day");
  const text = pictures
    ? `Pictures of a guest’s head, from any warning or verification, are kept with their name and the findings for ${period}. No sound is stored.`
    : `It stores no picture or sound.${days ? ` What it finds is kept, with the guest’s name, for ${period}.` : ""}`;
  for (const element of queryAll("[data-retention]")) setText(element, text);
}

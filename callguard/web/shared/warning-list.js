// A page's copy of its warnings. A relay that restarts forgets acknowledgements and, without a log, the warnings too.

const MAX_WARNING_COUNT = 500;

/** Return the `known` warnings updated with the `received` ones. An acknowledgement is never undone. */
export function mergeWarnings(known, received) {
  const byId = new Map(known.map((warning) => [warning.id, warning]));
  for (const warning of received) {
    const acknowledged = warning.acknowledged || Boolean(byId.get(warning.id)?.acknowledged);
    // An unnamed warning gives no position, because another person may be there by the time it is read.
    byId.set(warning.id, { ...warning, acknowledged, name: warning.name ?? "Someone in the meeting" });
  }
  return [...byId.values()].slice(-MAX_WARNING_COUNT);
}

export const getUnacknowledged = (warnings) => warnings.filter(({ acknowledged }) => !acknowledged);

/** Send the acknowledgement of `warnings` over `signalling`, and return them marked as acknowledged. */
export function acknowledgeWarnings(warnings, signalling) {
  signalling?.send("acknowledge", { warnings: getUnacknowledged(warnings).map(({ id }) => id) });
  return warnings.map((warning) => ({ ...warning, acknowledged: true }));
}

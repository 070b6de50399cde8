// The meeting socket, which the window page and the extension share.

import { Signalling } from "./signalling.js";

export const NOT_RUNNING_TEXT = "callguard isn’t running, so nobody is being checked. Start it with “callguard relay”.";

/**
 * Return a `Signalling` for the pairing's `address` and `token`. Each `meeting` id has its own record, which starts
 * with the first published video. Joining with the same id resumes it, with its warnings.
 */
export const joinMeeting = ({ address, token }, onMessage, { meeting = crypto.randomUUID(), title } = {}) =>
  new Signalling({ token, meeting, title: title || undefined }, onMessage, new URL("meetings/ws", address));

/** Return the latest of `warnings` about one of the faces in `status`, or undefined. */
export const findWarning = (warnings, { stream, faces }) =>
  warnings.findLast((warning) => warning.stream === stream && faces.some(({ id }) => id === warning.face));

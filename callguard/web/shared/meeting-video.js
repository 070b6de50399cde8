// The encoding parameters of a meeting video or a shared screen.

/** Twice the analysis's sampling rate, so that it still samples at random. A higher rate only costs CPU and detail. */
export const FRAME_RATE = 10;
/** The largest frame that the relay decodes. */
export const MAX_CAPTURE_SIZE = { width: 4096, height: 2304 };
const MIN_BITRATE_LIMIT = 3_000_000;
const BITS_PER_PIXEL = 0.1;

/** Return a `Connection`'s `prepare` callback that sends `track`. */
export const createSender = (track) => (peer) => {
  const { width = 0, height = 0 } = track.getSettings();
  const maxBitrate = Math.max(MIN_BITRATE_LIMIT, Math.round(width * height * FRAME_RATE * BITS_PER_PIXEL));
  const sendEncodings = [{ maxFramerate: FRAME_RATE, maxBitrate }];
  const { sender } = peer.addTransceiver(track, { direction: "sendonly", sendEncodings });
  return sender.setParameters({ ...sender.getParameters(), degradationPreference: "maintain-resolution" });
};

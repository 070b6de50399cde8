/** While a tab is captured, the overlay draws only in this many CSS pixels at its top, and the capture omits them. */
export const OVERLAY_BAND_PX = 104;

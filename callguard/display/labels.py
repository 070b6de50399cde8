"""Labels, colours and text formatting shared by the terminal, the overlay and the reports."""

from collections.abc import Sequence

from callguard.analysis.stream_state import StatusCause, StreamStatus

LABELS = {
    "checking": "Checking",
    "no_signs": "No signs",
    "suspect": "SUSPECT",
    "cannot_tell": "Cannot tell",
    "no_face": "No face",
    "not_checked": "Not checked",
    "error": "Error",
}
COLOURS = {
    "checking": "#b4bcc8",
    "no_signs": "#6cb6ff",  # Not green, because it is no proof that the face is real.
    "suspect": "#ff5c5c",
    "cannot_tell": "#ffc247",
    "no_face": "#b4bcc8",
    "not_checked": "#ffc247",
    "error": "#ffc247",
}
NOTICE_LABELS = {"flicker": "Face flickers", "looped": "Looped video", "still_picture": "Still picture"}
NOTICE_ADVICE = "It may be innocent. Ask them to turn their head or to wave, and see that the video responds."
WARNING_ADVICE = "A warning is not proof. Verify the person through another channel before you act."


def get_status_key(status: StreamStatus) -> str:
    """Return the key of `LABELS` and `COLOURS` for `status`. An open warning stays displayed during a stall."""
    if status.warned:
        return "suspect"
    return "no_face" if status.cause is StatusCause.NO_FACE else status.state


def format_stream_reasons(status: StreamStatus) -> str:
    """Return the reasons of `status` that are not displayed beside one of its faces."""
    face_reasons = {reason for face in status.faces for reason in face.reasons}
    return "; ".join(reason for reason in status.reasons if reason not in face_reasons)


def get_label(state: str, cues: Sequence[str]) -> str:
    """Return the label of `state`. The first of `cues` replaces "Cannot tell", but never a warning."""
    return NOTICE_LABELS[cues[0]] if cues and state == "cannot_tell" else LABELS[state]


def format_timestamp(time_s: float) -> str:
    """Return `time_s` formatted as 1:07.5 or 2:01:07.5."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"


def sanitize_text(text: str) -> str:
    """Return `text`, such as a file name, with its control characters replaced so that it is safe to print."""
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)

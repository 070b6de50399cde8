"""Formats a scan's results for a terminal."""

from collections import Counter

from rich.text import Text

from callguard.analysis.events import State
from callguard.analysis.scan_result import FaceResult, ScanResult
from callguard.display.labels import COLOURS, LABELS, WARNING_ADVICE, format_timestamp, get_label, sanitize_text

MAX_FACE_LINES = 10
_INDENT = "\n" + " " * 14


def format_result(result: ScanResult) -> Text:
    """Return one file's verdict and reasons, with a line for each face if there are several."""
    text = Text.assemble((f" {LABELS[result.verdict]:<11} ", f"bold black on {COLOURS[result.verdict]}"), " ")
    text.append(sanitize_text(result.source), "bold")
    is_video, lines = bool(result.duration_s), []
    if result.faces:
        coverage = f"judged for {format_timestamp(result.scored_s)} of {format_timestamp(result.duration_s)}"
        lines.append(", ".join(_format_metrics(result, is_video) + [coverage] * is_video))
    reasons = result.reasons
    if len(result.faces) > 1:
        ranked = sorted(result.faces, key=lambda face: (face.verdict is not State.SUSPECT, not face.cues, -face.seen_s))
        for face in ranked[:MAX_FACE_LINES]:
            metrics = ", ".join([get_label(face.verdict, face.cues), *_format_metrics(face, is_video)])
            lines.append("; ".join([f"face {face.id}: {metrics}", *face.reasons]))
            reasons = tuple(reason for reason in reasons if reason not in face.reasons)
        if omitted := Counter[str](face.verdict for face in ranked[MAX_FACE_LINES:]):
            lines.append(f"and {omitted.total()} more faces: {_format_counts(omitted)}")
    for line in filter(None, (*lines, "; ".join(reasons), result.damage)):
        text.append(_INDENT + line)
    return text


def format_conclusion(verdict_counts: Counter[str], skipped_count: int) -> Text:
    """Return the closing lines, which may be empty. `skipped_count` is the number of skipped directory entries."""
    lines = []
    if verdict_counts.total() > 1:
        lines.append(f"{verdict_counts.total()} files: {_format_counts(verdict_counts)}.")
    if skipped_count:
        noun = "file" if skipped_count == 1 else "files"
        lines.append(f"{skipped_count} {noun} skipped: hidden, or without a video or image suffix.")
    if verdict_counts["suspect"]:
        lines.append(WARNING_ADVICE)
    return Text("\n".join(lines))


def _format_metrics(result: ScanResult | FaceResult, is_video: bool) -> list[str]:
    metrics = [] if result.score is None else [f"score {result.score:.2f}"]
    if is_video and result.first_warning_s is not None:
        metrics.append(f"first warning at {format_timestamp(result.first_warning_s)}")
    return metrics


def _format_counts(verdict_counts: Counter[str]) -> str:
    return ", ".join(f"{count} {LABELS[verdict].lower()}" for verdict, count in verdict_counts.most_common())

"""Draws face reports on an image."""

import textwrap
from collections.abc import Iterable

import cv2
from PIL import ImageColor

from callguard.analysis.events import FaceReport, State
from callguard.display.labels import COLOURS, LABELS, get_label
from callguard.faces.crop import RgbImage

_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_overlay(image: RgbImage, faces: Iterable[FaceReport], status: str | None = None) -> RgbImage:
    """Return a copy of `image` with the box, state and reasons of each of `faces`, and `status` in a corner."""
    canvas = image.copy()
    height, width = canvas.shape[:2]
    faces = sorted(faces, key=lambda face: face.state is State.SUSPECT)  # A warning is drawn last, on top.
    scale = max(0.4, min(width, height) / (1200 if len(faces) <= 4 else 2200))
    for face in (face for face in faces if face.in_sight):
        left, top, box_width, box_height = face.box
        # The margin keeps the face's edge visible, where a blending seam would be.
        x0, x1 = round((left - box_width * 0.1) * width), round((left + box_width * 1.1) * width)
        y0, y1 = round((top - box_height * 0.1) * height), round((top + box_height * 1.1) * height)
        colour = ImageColor.getrgb(COLOURS[face.state])
        cv2.rectangle(canvas, (x0, y0), (x1, y1), colour, round(scale * (9 if face.state is State.SUSPECT else 4)))
        title = f"{face.id}: {get_label(face.state, face.cues)}"
        if face.score is not None and face.state is not State.CANNOT_TELL:
            title += f" {face.score:.2f}"
        reasons = [line for reason in face.reasons for line in textwrap.wrap(reason, 36)]
        _draw_label(canvas, [title, *reasons], (x0, y1), colour, scale)
    # In a corner, because the last position may now hold another face.
    if hidden_labels := [f"{face.id}: {LABELS[face.state]}, out of sight" for face in faces if not face.in_sight]:
        _draw_label(canvas, hidden_labels, (width, 0), ImageColor.getrgb(COLOURS["suspect"]), scale)
    if status:
        _draw_label(canvas, textwrap.wrap(status, 48), (0, 0), ImageColor.getrgb(COLOURS["cannot_tell"]), scale)
    return canvas


def _draw_label(
    canvas: RgbImage, lines: list[str], corner: tuple[int, int], colour: tuple[int, ...], scale: float
) -> None:
    """Draw `lines` in black on a `colour` background at `corner`, clamped to `canvas`."""
    line_px, pad_px, thickness = round(34 * scale), round(10 * scale), max(1, round(1.6 * scale))
    width = max(cv2.getTextSize(line, _FONT, scale, thickness)[0][0] for line in lines) + 2 * pad_px
    height = line_px * len(lines) + pad_px
    x, y = max(0, min(corner[0], canvas.shape[1] - width)), max(0, min(corner[1], canvas.shape[0] - height))
    cv2.rectangle(canvas, (x, y), (x + width, y + height), colour, cv2.FILLED)
    for row, line in enumerate(lines, 1):
        cv2.putText(
            canvas, line, (x + pad_px, y + row * line_px - pad_px // 2), _FONT, scale, (0, 0, 0), thickness, cv2.LINE_AA
        )

"""Tracks faces from frame to frame."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from callguard.faces.appearance import (
    MAX_DISTANCE_ANYWHERE,
    MAX_DISTANCE_NEARBY,
    Appearance,
    compute_appearance,
    compute_distance,
)
from callguard.faces.change_gate import ChangeGate
from callguard.faces.crop import Points, RgbImage, Square, get_bounding_square
from callguard.faces.detector import FaceDetector
from callguard.faces.mesh import FaceMesh, MeshFit
from callguard.faces.template import FaceTemplate
from callguard.faces.tile_search import TileScheduler, detect_close_up, detect_in_tile, detect_rotated

MAX_FACES = 49
"""The most faces tracked at once. Larger ones are found first."""

DETECTION_INTERVAL_S = 1.0
"""Each mesh gives the position of the next, so the detector only has to find new faces."""

MESH_INTERVAL_S = 1.0
"""The longest that a face is followed by its template before its mesh is fitted again."""

ROTATED_SEARCH_INTERVAL_S = 3.0
"""While no face is visible, the image is also searched sideways and upside down, this often."""

MIN_UPRIGHT_CONFIDENCE = 12.0
"""The mesh's logit is above this for 96% of upright training faces, and below it at any other quarter turn."""

LOCAL_SEARCH_TIMEOUT_S = 3.0
"""For this long a lost face is searched for at its last position."""

LOST_TRACK_TTL_S = 30.0
"""For this long a lost face regains its id anywhere in the image, if its appearance matches."""


@dataclass(frozen=True)
class Face:
    """A face in one frame."""

    id: int
    points: Points
    confidence: float
    """The mesh model's logit that this is an upright face."""


@dataclass(frozen=True)
class FaceDetection:
    """A fitted mesh, before it is matched to a track. A track is its latest detection."""

    fit: MeshFit
    square: Square
    appearance: Appearance
    time_s: float
    template: FaceTemplate | None
    """None if the mesh is too uncertain to follow."""


def _get_offset(one: Square, other: Square) -> float:
    """Return the distance between two squares' centres, in sides of the larger."""
    return math.hypot(one.x_px - other.x_px, one.y_px - other.y_px) / max(one.side_px, other.side_px)


def _is_duplicate(square: Square, detections: list[FaceDetection]) -> bool:
    return any(_get_offset(square, other.square) < 0.5 for other in detections)


class FaceTracker:
    """Finds the faces of one stream, down to 48 px in a 1440p screen.

    An id survives a turn of the head, a short occlusion and a move to another tile. Another person at the same
    position gets a new id, unless their hair, face and neck look much the same.
    """

    def __init__(self) -> None:
        self._detector = FaceDetector()
        self._mesh = FaceMesh()
        self.reset()

    def clone(self) -> Self:
        """Return a tracker for another stream on the same thread. It shares this one's models: close only this one."""
        clone = copy.copy(self)
        clone.reset()
        return clone

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the detector."""
        self._detector.close()

    def reset(self) -> None:
        """Remove every track, to start on another stream."""
        self._tracks: dict[int, FaceDetection] = {}
        self._visible_ids: set[int] = set()
        self._ids = itertools.count(1)
        self._detected_s = self._rotated_search_s = -math.inf
        self._tile_scheduler = TileScheduler()
        self._change_gate = ChangeGate()
        self._size_px = (0, 0)

    def has_track(self, face_id: int) -> bool:
        """Return whether a face with `face_id` may still be returned."""
        return face_id in self._tracks

    def update(self, image: RgbImage, time_s: float, *, reuse_meshes: bool = False) -> list[Face]:
        """Return the faces in `image`, the frame at `time_s`, in order of id.

        With `reuse_meshes`, a face that has barely changed keeps its mesh, moved rigidly: enough to crop it, but not to
        measure its expression.
        """
        self._remove_expired_tracks(time_s)
        self._rescale_tracks(image)
        expected = [key for key, track in self._tracks.items() if self._is_expected(key, track, time_s)]
        followed = self._follow_templates(image, time_s) if reuse_meshes else {}
        detections = list(followed.values())
        is_detection_due = time_s - self._detected_s >= DETECTION_INTERVAL_S
        for key in expected:
            if key not in followed:
                self._add_detection(image, self._tracks[key].square, time_s, detections, reorient=is_detection_due)
        matches = self._match_tracks(image, detections, time_s, followed)
        # One lost face is a turned head. Two at once, or an unknown face at a known position, is a new layout.
        layout_changed = len(self._visible_ids - matches.keys()) > 1 or len(detections) > len(matches)
        tracked = [detection.square for detection in detections]
        search_whole_image = is_detection_due or layout_changed or len(tracked) < max(len(expected), 1)
        for square in self._search_faces(image, time_s, tracked, search_whole_image, layout_changed):
            self._add_detection(image, square, time_s, detections, reorient=True)
        if not detections and time_s - self._rotated_search_s >= ROTATED_SEARCH_INTERVAL_S:
            self._rotated_search_s = time_s
            for square in detect_rotated(self._detector, image):
                self._add_detection(image, square, time_s, detections, reorient=True)
        if len(detections) > len(tracked):
            matches = self._match_tracks(image, detections, time_s, followed)
        matched = {id(detection) for detection in matches.values()}
        matches |= {next(self._ids): detection for detection in detections if id(detection) not in matched}
        self._tracks |= matches
        self._visible_ids = set(matches)
        return [Face(key, *matches[key].fit) for key in sorted(matches)]

    def _follow_templates(self, image: RgbImage, time_s: float) -> dict[int, FaceDetection]:
        """Return the visible tracks whose recent template is found in `image`, at their new positions."""
        followed: dict[int, FaceDetection] = {}
        for key in sorted(self._visible_ids & self._tracks.keys()):
            track = self._tracks[key]
            if not track.template or time_s - track.template.time_s >= MESH_INTERVAL_S:
                continue
            if (points := track.template.find_points(image, track.square)) is not None:
                fit = MeshFit(points, track.fit.confidence)
                followed[key] = replace(track, fit=fit, square=get_bounding_square(points), time_s=time_s)
        return followed

    def _is_expected(self, key: int, track: FaceDetection, time_s: float) -> bool:
        return key in self._visible_ids or time_s - track.time_s <= LOCAL_SEARCH_TIMEOUT_S

    def _remove_expired_tracks(self, time_s: float) -> None:
        """Drop the tracks that are too old at `time_s`, and order the rest newest first."""
        newest = sorted(self._tracks.items(), key=lambda item: -item[1].time_s)[: 2 * MAX_FACES]
        self._tracks = {key: track for key, track in newest if time_s - track.time_s <= LOST_TRACK_TTL_S}

    def _rescale_tracks(self, image: RgbImage) -> None:
        """Keep the tracks at their relative positions if `image` has a new resolution."""
        (old_width, old_height), (height, width) = self._size_px, image.shape[:2]
        self._size_px = (width, height)
        if self._size_px == (old_width, old_height):
            return
        for key, track in self._tracks.items():
            scale_x, scale_y, old = width / old_width, height / old_height, track.square
            square = Square(old.x_px * scale_x, old.y_px * scale_y, old.side_px * min(scale_x, scale_y), old.angle_rad)
            self._tracks[key] = replace(track, square=square, template=None)

    def _search_faces(
        self, image: RgbImage, time_s: float, tracked: list[Square], search_whole_image: bool, layout_changed: bool
    ) -> Iterator[Square]:
        """Yield the detector's candidates, from the parts of `image` that are due at `time_s`."""
        if search_whole_image:
            self._detected_s = time_s
            is_face_lost = len(tracked) < len(self._visible_ids)
            if self._change_gate.should_search(image, None, tracked, time_s) or layout_changed or is_face_lost:
                yield from self._detector.detect(image) or ([] if tracked else detect_close_up(self._detector, image))
        for tile in self._tile_scheduler.get_due_tiles(self._size_px, time_s, tracked, layout_changed=layout_changed):
            if self._change_gate.should_search(image, tile, tracked, time_s) or layout_changed:
                yield from detect_in_tile(self._detector, image, tile)

    def _add_detection(
        self, image: RgbImage, square: Square, time_s: float, detections: list[FaceDetection], *, reorient: bool
    ) -> None:
        """Append the face near `square` to `detections`, unless there is none or it is a duplicate.

        With `reorient`, a low-confidence mesh is fitted at the other quarter turns too: on a face that is upside down,
        the detector and the mesh both report an upright one.
        """
        if len(detections) >= MAX_FACES or _is_duplicate(square, detections):
            return
        fit = self._fit_mesh(image, square)
        if reorient and fit.confidence < MIN_UPRIGHT_CONFIDENCE:
            squares = (replace(square, angle_rad=square.angle_rad + turns * math.pi / 2) for turns in (1, 2, 3))
            best = max((self._fit_mesh(image, each) for each in squares), key=lambda each: each.confidence)
            fit = best if best.confidence >= MIN_UPRIGHT_CONFIDENCE else fit
        if fit.confidence >= 0 and not _is_duplicate(square := get_bounding_square(fit.points), detections):
            is_certain = fit.confidence >= MIN_UPRIGHT_CONFIDENCE
            template = FaceTemplate(image, fit.points, square, time_s) if is_certain else None
            detections.append(FaceDetection(fit, square, compute_appearance(image, square), time_s, template))

    def _fit_mesh(self, image: RgbImage, square: Square) -> MeshFit:
        """Return the mesh near `square`. It is accurate only on a centred face, so a large move repeats the fit."""
        for _ in range(5):
            if (fit := self._mesh.fit(image, square)).confidence < 0:
                break
            previous, square = square, get_bounding_square(fit.points)
            log_scale = math.log(square.side_px / previous.side_px)
            rotation_rad = math.remainder(square.angle_rad - previous.angle_rad, math.tau)
            if _get_offset(previous, square) < 0.06 and abs(log_scale) < 0.08 and abs(rotation_rad) < 0.1:
                break
        return fit

    def _match_tracks(
        self, image: RgbImage, detections: list[FaceDetection], time_s: float, followed: dict[int, FaceDetection]
    ) -> dict[int, FaceDetection]:
        """Return the `detections` that continue a track, by id. Nearby pairs match first, then the most similar.

        `followed` holds the first of `detections`, which are matched already.
        """
        matches = dict(followed)
        unmatched = dict(enumerate(detections[len(followed) :]))

        def get_distance(detection: FaceDetection, track: FaceDetection, is_nearby: bool) -> float:
            distance = compute_distance(detection.appearance, track.appearance)
            if is_nearby and distance >= MAX_DISTANCE_NEARBY:  # If the old position is unchanged, only the mesh moved.
                distance = compute_distance(compute_appearance(image, track.square), track.appearance)
                return max(MAX_DISTANCE_ANYWHERE, distance)
            return distance

        for is_nearby, limit in ((True, MAX_DISTANCE_NEARBY), (False, MAX_DISTANCE_ANYWHERE)):
            pairs = [
                (get_distance(detection, track, is_nearby), key, index)
                for key, track in self._tracks.items()
                if key not in matches and (not is_nearby or self._is_expected(key, track, time_s))
                for index, detection in unmatched.items()
                if not is_nearby or _get_offset(detection.square, track.square) < 1
            ]
            for distance, key, index in sorted(pairs):
                if distance < limit and key not in matches and index in unmatched:
                    matches[key] = unmatched.pop(index)
        return matches

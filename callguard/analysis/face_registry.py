"""Maps the tracker's faces to the states that hold their evidence."""

import itertools
import math
from collections.abc import Callable, Sequence

from callguard.analysis.events import Box, FaceReport
from callguard.analysis.face_state import FaceState, get_bounding_box
from callguard.faces.crop import get_bounding_square
from callguard.faces.tracker import LOST_TRACK_TTL_S, Face, FaceTracker
from callguard.media.frame import Frame

MAX_BACKGROUND_SCALE = 1.5
"""A static face that is more than this many times the size of every moving face is not in the background."""


class FaceRegistry:
    """The faces of one stream. `gallery`, `warned` and `first_id` are as for `Pipeline`.

    `create_face(face_id, box, has_warning)` returns a new state.
    """

    def __init__(
        self,
        tracker: FaceTracker,
        create_face: Callable[[int, Box, bool], FaceState],
        gallery: bool,
        warned: Sequence[FaceReport],
        first_id: int,
    ) -> None:
        self._tracker, self._create_face, self._gallery = tracker, create_face, gallery
        self._ids = itertools.count(max([first_id, *(face.id + 1 for face in warned)]))
        self._tracked: dict[int, FaceState] = {}
        self._lost = [create_face(face.id, face.box, True) for face in warned]
        self._unmatchable_ids = {face.id for face in warned if gallery and not face.in_sight}
        """Resumed faces of a gallery whose tile may show somebody else by now."""
        self._start_s: float | None = None

    @property
    def faces(self) -> list[FaceState]:
        """Every face that has not expired, visible or not."""
        return [*self._tracked.values(), *self._lost]

    def track_faces(self, frame: Frame, *, reuse_meshes: bool) -> list[tuple[FaceState, Face]]:
        """Return the faces that are visible in `frame`, each with its state, and update their cues."""
        if self._start_s is None:
            self._start_s = frame.time_s
            for state in self._lost:
                state.last_seen_s = frame.time_s
        faces = self._tracker.update(frame.image, frame.time_s, reuse_meshes=reuse_meshes)
        for key in sorted(self._tracked.keys() - {face.id for face in faces}):
            self._tracked[key].was_absent = True
            self._tracked[key].large_slot.clear_candidate()
            if not self._gallery:
                self._lost.append(self._tracked.pop(key))
        visible = []
        for face in faces:
            box = get_bounding_box(face.points, frame.image)
            if face.id not in self._tracked:
                self._tracked[face.id] = self._match_lost_face(box) or self._add_face(box, is_alone=len(faces) == 1)
            state = self._tracked[face.id]
            state.update_position(box, frame.time_s)
            state.cue_detector.update(frame, face.points)
            visible.append((state, face))
        if self._gallery and faces:
            self._unmatchable_ids.update(state.id for state in self._lost)
        _mark_static_faces(visible)
        return visible

    def remove_expired_faces(self, time_s: float) -> list[FaceState]:
        """Remove and return the faces that can no longer reappear at `time_s`. A camera's warning never expires."""
        expired = [
            state
            for state in self._lost
            if time_s - state.last_seen_s > LOST_TRACK_TTL_S and (self._gallery or not state.smoother.has_warning)
        ]
        self._lost = [state for state in self._lost if state not in expired]
        return expired + [self._tracked.pop(key) for key in list(self._tracked) if not self._tracker.has_track(key)]

    def remove_all_faces(self) -> list[FaceState]:
        """Remove and return every face."""
        faces, self._tracked, self._lost = self.faces, {}, []
        return faces

    def _match_lost_face(self, box: Box) -> FaceState | None:
        """Return the nearest lost face to `box`, no longer lost, or None."""
        candidates = (state for state in self._lost if state.id not in self._unmatchable_ids)
        nearest = min(candidates, key=lambda state: math.dist(state.box, box), default=None)
        if nearest is None or (self._gallery and math.dist(nearest.box, box) > max(box[2:]) / 2):
            return None
        self._lost.remove(nearest)
        return nearest

    def _add_face(self, box: Box, *, is_alone: bool) -> FaceState:
        state = self._create_face(next(self._ids), box, False)
        if is_alone and self._tracked:
            previous = max(self._tracked.values(), key=lambda other: other.last_seen_s)
            state.cue_detector.inherit_history(previous.cue_detector)
        return state


def _mark_static_faces(visible: list[tuple[FaceState, Face]]) -> None:
    """Mark each motionless face that is beside a moving one. The mark stays until the face moves."""
    moving = [face for state, face in visible if state.cue_detector.motion.is_moving]
    for state, face in visible:
        if state.cue_detector.motion.is_moving:
            state.is_static = state.is_background = False
        elif moving and state.cue_detector.motion.is_motionless:
            moving_px = max(get_bounding_square(other.points).side_px for other in moving)
            state.is_static = True
            state.is_background = get_bounding_square(face.points).side_px <= MAX_BACKGROUND_SCALE * moving_px

"""Simulates each action by transforming the portrait's mesh and warping its image onto the result.

This tests the action detectors through the real tracker. It does not measure their accuracy on real people.
"""

from functools import cache

import cv2
import numpy as np
from scipy.spatial import Delaunay

from callguard.challenge.actions import Action
from callguard.faces.tracker import FaceTracker
from tests.analysis.synthetic_media import create_camera_image

FRAME_COUNT = 6
UPPER_LIP = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308]
LOWER_LIP = [324, 318, 402, 317, 14, 87, 178, 88, 95]


@cache
def _get_mesh():
    with FaceTracker() as tracker:
        return tracker.update(create_camera_image(), 0)[0].points


def _warp_mesh(image, points, background):
    """Return `background` with the face in `image` warped to `points`, drawing triangles back to front."""
    triangles = Delaunay(_get_mesh()[:, :2]).simplices
    source = np.full((*image.shape[:2], 2), -1, np.float32)
    for corners in sorted(triangles, key=lambda each: -points[each, 2].mean()):
        mask = cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), points[corners, :2].round().astype(int), 1)
        inverse = cv2.getAffineTransform(points[corners, :2].astype(np.float32), _get_mesh()[corners, :2].copy())
        if (pixels := cv2.findNonZero(mask)) is not None:
            x, y = pixels.reshape(-1, 2).T
            source[y, x] = np.stack([x, y], 1) @ inverse[:, :2].T + inverse[:, 2]
    warped = cv2.remap(image, source[..., 0].copy(), source[..., 1].copy(), cv2.INTER_LINEAR)
    return np.where(source[..., :1] >= 0, warped, background)


def _rotate_head(image, degrees):
    cos, sin, pivot = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), _get_mesh()[[234, 454]].mean(axis=0)
    points = (_get_mesh() - pivot) @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) + pivot
    head = cv2.fillConvexPoly(image.copy(), cv2.convexHull(_get_mesh()[:, :2].astype(np.int32)), (60, 45, 40))
    return _warp_mesh(image, points, head)


def _open_mouth(image, gap_px):
    points = _get_mesh().copy()
    jaw = points[:, 1] > points[14, 1]
    jaw[LOWER_LIP], jaw[UPPER_LIP] = True, False
    points[jaw, 1] += gap_px * np.exp(-(((points[jaw, 0] - points[14, 0]) / 32) ** 2))
    return cv2.fillPoly(_warp_mesh(image, points, image), [points[UPPER_LIP + LOWER_LIP, :2].astype(int)], (45, 15, 20))


def draw_hand(image, x, y, face_px, colour=(205, 150, 125)):
    """Return `image` with a hand at `x`, `y`, sized for a face of `face_px`."""
    image = image.copy()

    def draw_limb(start, end, width):
        ends = [(round(x + dx * face_px), round(y + dy * face_px)) for dx, dy in (start, end)]
        for shade, fraction in ((0.7, 1), (1, 0.75)):
            cv2.line(image, *ends, [shade * each for each in colour], round(width * fraction * face_px), cv2.LINE_AA)

    draw_limb((0, 0.5), (0.2, 2), 0.38)
    for dx, top in ((-0.24, -0.4), (-0.08, -0.52), (0.08, -0.48), (0.24, -0.32)):
        draw_limb((dx * 0.8, 0.1), (dx, top), 0.15)
    draw_limb((0, 0.2), (0, 0.35), 0.58)
    return image


@cache
def simulate_action(action):
    """Return the images of `action`, from neutral to neutral: under 2 s at 10 frames a second."""
    image, fractions = create_camera_image(), np.linspace(0, 1, FRAME_COUNT + 1)[1:]
    match action:
        case Action.HAND:
            return [draw_hand(image, x, 180, 150) for x in np.linspace(170, 470, 16)]
        case Action.COME_CLOSE:
            zooms = [cv2.getRotationMatrix2D((320, 180), 0, 1 + 0.5 * fraction) for fraction in fractions]
            outward = [cv2.warpAffine(image, zoom, image.shape[1::-1]) for zoom in zooms]
        case Action.OPEN_MOUTH:
            outward = [_open_mouth(image, 32 * fraction) for fraction in fractions]
        case _:
            outward = [
                _rotate_head(image, (85 if action is Action.TURN_LEFT else -85) * fraction) for fraction in fractions
            ]
    return [*outward, *outward[-1:] * 5, *reversed(outward)]

"""The head's pose, from its mesh. Distances are 3D, so they do not depend on the pose."""

import math

from callguard.faces.crop import Points

_TEMPLES = [234, 454]


def get_head_width_px(points: Points) -> float:
    """Return the distance between the temples of the mesh `points`."""
    return max(math.dist(*points[_TEMPLES].tolist()), 1.0)


def get_yaw_deg(points: Points) -> float:
    """Return the signed yaw of the mesh `points`."""
    right_depth, left_depth = points[_TEMPLES, 2].tolist()
    return math.degrees(math.asin(min(max((left_depth - right_depth) / get_head_width_px(points), -1.0), 1.0)))

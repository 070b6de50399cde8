"""The mesh points that training stores to build masks from. Each polygon runs clockwise."""

HEAD = (10, 297, 284, 389, 454, 361, 397, 378, 152, 149, 172, 132, 234, 162, 54, 67)
BROWS_TO_CHIN = (105, 334, 300, 447, 435, 379, 152, 150, 215, 227, 70)
INNER_FACE = (105, 334, 353, 411, 431, 199, 211, 187, 124)
LOWER_FACE = (195, 447, 435, 379, 152, 150, 215, 227)
MOUTH = (2, 426, 432, 418, 194, 212, 206)
EYES = (159, 386)

LANDMARK_INDICES = tuple(sorted({*HEAD, *BROWS_TO_CHIN, *INNER_FACE, *LOWER_FACE, *MOUTH, *EYES}))


def get_rows(points: tuple[int, ...]) -> list[int]:
    """Return the row of each of the mesh `points` in a stored landmark array."""
    return [LANDMARK_INDICES.index(point) for point in points]

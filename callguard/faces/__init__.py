"""Face detection, tracking and cropping, and the quality gate that decides whether a crop can be scored."""

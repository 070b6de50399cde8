"""The pipeline from frames to warnings."""

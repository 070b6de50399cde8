"""Temporal cues, which no single frame contains and which need no model: flicker, loops and still images."""

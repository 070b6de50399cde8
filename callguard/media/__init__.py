"""Frames, their sources (files, encoded streams and capture devices), and sampling."""

"""Guarded calls: rooms, signalling, forwarding and the call page."""

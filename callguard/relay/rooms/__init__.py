"""Rooms, their participants and their signalling."""

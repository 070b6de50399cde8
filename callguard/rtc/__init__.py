"""Forwards RTP between WebRTC peers without re-encoding, and assembles video frames for analysis."""

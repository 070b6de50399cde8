"""Verify now: asks a person for actions that live deepfakes render badly, and analyses the video meanwhile.

An `Observer` attached to the pipeline turns each frame into an `Observation`. The other modules only process
observations and import no native library, so they can run in the relay's process.
"""

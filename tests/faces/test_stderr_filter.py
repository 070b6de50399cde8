import os

from callguard.faces.detector import FaceDetector
from callguard.faces.stderr_filter import suppress_startup_log


def test_mediapipe_starts_without_logging(capfd):
    FaceDetector().close()
    assert capfd.readouterr().err == ""


def test_what_others_write_meanwhile_is_kept(capfd):
    with suppress_startup_log():
        os.write(2, b"WARNING: the disk is full\nINFO: Created TensorFlow Lite XNNPACK delegate for CPU.\nhalf a line")
    assert capfd.readouterr().err == "WARNING: the disk is full\nhalf a line"

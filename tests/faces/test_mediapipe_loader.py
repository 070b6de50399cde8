import subprocess
import sys

PROGRAM = """
import sys
from callguard.faces.detector import FaceDetector

FaceDetector().close()
assert "matplotlib" not in sys.modules
from mediapipe.tasks.python.vision.drawing_utils import DrawingSpec

assert DrawingSpec(thickness=3).thickness == 3
"""


def test_mediapipes_drawing_is_loaded_only_for_a_program_that_uses_it():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)

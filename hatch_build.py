"""The build hook: puts MediaPipe's face models, callguard's own models and the extension in the wheel."""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Later MediaPipe wheels hold no models, and depending on this one would bring jax and an old numpy.
MEDIAPIPE = "mediapipe==0.10.21"
FACE_MODELS = {
    "mediapipe/modules/face_detection/face_detection_full_range_sparse.tflite": (
        "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1"
    ),
    "mediapipe/modules/face_landmark/face_landmark.tflite": (
        "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814"
    ),
    "mediapipe-0.10.21.dist-info/LICENSE": "8707eef0533987efc5b155d64761eeb6e20793f50b9bd1a68dad1cf4719d0ed8",
}
PACKAGED_PATTERNS = (
    "engines/recce-*/*.json",
    "engines/recce-*/*.toml",
    "engines/recce-live/model.onnx",
    "engines/recce-large/trained.onnx",
    "engines/recce-l*/int8.npz",
    "extension/*.*",
)


class ModelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        fetch_face_models(root / "callguard" / "faces" / "models")
        if version != "editable":  # A checkout finds them beside the package.
            for pattern in PACKAGED_PATTERNS:
                for path in root.glob(pattern):
                    build_data["force_include"][str(path)] = f"callguard/{path.relative_to(root).as_posix()}"


def fetch_face_models(directory: Path) -> None:
    """Extract `FACE_MODELS` from Google's wheel into `directory`, unless they are already there."""
    targets = {member: directory / Path(member).name for member in FACE_MODELS}
    if all(path.is_file() and has_expected_hash(member, path.read_bytes()) for member, path in targets.items()):
        return
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as download_directory:
        platform_options = ["--only-binary=:all:", "--python-version=3.12", "--platform=manylinux_2_28_x86_64"]
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", download_directory]
        subprocess.run([*pip, *platform_options, MEDIAPIPE], check=True)
        with zipfile.ZipFile(next(Path(download_directory).glob("*.whl"))) as wheel:
            for member, path in targets.items():
                content = wheel.read(member)
                if not has_expected_hash(member, content):
                    raise RuntimeError(f"{member} in {MEDIAPIPE} does not have the expected hash")
                path.write_bytes(content)


def has_expected_hash(member: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == FACE_MODELS[member]

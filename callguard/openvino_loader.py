"""The one place that imports OpenVINO, so that its telemetry is always blocked first."""

import sys

# Importing OpenVINO sends an analytics event, unless this package cannot be imported: then it uses a stub.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

__all__ = ["openvino"]

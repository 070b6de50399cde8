"""The HTML report of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from callguard.analysis.scan_result import FaceResult, ScanResult
from callguard.batch_scan.file_info import FileInfo, read_file_info
from callguard.batch_scan.history import FaceHistory, Overview, encode_jpeg
from callguard.batch_scan.job import FileScan
from callguard.batch_scan.outputs import SIGNATURE
from callguard.inference.model_set import ModelSet
from callguard.inference.openvino.scorer import reconstruct
from callguard.reports.chart import create_chart
from callguard.reports.rendering import render_template

DIFFERENCE_GAIN = 3


@dataclass
class _FaceSection:
    result: FaceResult
    history: FaceHistory
    reconstruction: tuple[bytes, bytes] | None = None
    """JPEGs of the reconstruction of the first crop, and of its difference from that crop."""


@dataclass(frozen=True)
class _FileSection:
    result: ScanResult
    info: FileInfo | None
    overviews: list[Overview]
    faces: list[_FaceSection]


def render_scan_report(scans: Sequence[FileScan], models: ModelSet) -> str:
    """Return the page for `scans`, which `models` made."""
    files = [_create_file_section(scan) for scan in scans]
    faces = [face for file in files for face in file.faces if face.history.crops]
    if faces and models.small.card.network.reconstruction:
        crops = np.stack([face.history.crops[0].crop for face in faces])
        for face, crop, reconstruction in zip(faces, crops, reconstruct(models.small, crops), strict=True):
            difference = np.clip(np.abs(crop.astype(int) - reconstruction) * DIFFERENCE_GAIN, 0, 255)
            face.reconstruction = encode_jpeg(reconstruction), encode_jpeg(difference.astype(np.uint8))
    scores = [-1 if file.result.score is None else file.result.score for file in files]
    return render_template(
        "scan.html",
        files=files,
        indices_by_score=sorted(range(len(files)), key=lambda index: -scores[index]),
        model=models.version,
        model_results=models.primary.card.results,
        threshold=models.primary.card.calibration.suspect_above,
        signature=SIGNATURE,
        difference_gain=DIFFERENCE_GAIN,
        create_chart=create_chart,
        encode_jpeg=encode_jpeg,
    )


def _create_file_section(scan: FileScan) -> _FileSection:
    """Return the section for `scan`, with the most suspect face first."""
    histories = scan.history.faces if scan.history else {}
    ranked = sorted(
        scan.result.faces, key=lambda face: (face.verdict != "suspect", not face.scored_s, -(face.score or 0))
    )
    return _FileSection(
        result=scan.result,
        info=read_file_info(Path(scan.result.source), scan.media_format),
        overviews=scan.history.overviews if scan.history else [],
        faces=[_FaceSection(face, histories[face.id]) for face in ranked if face.id in histories],
    )

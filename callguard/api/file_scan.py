"""Scans whole recordings, each to one verdict."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from callguard.analysis.scan_result import ScanResult
from callguard.cluster.transport import RayTransport
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from callguard.workers.process_transport import get_decoder_thread_count
from callguard.workers.scan_pool import ProgressCallback, ScanJob, ScanPool

if TYPE_CHECKING:
    from callguard.analysis.scanner import Scanner


def scan(
    paths: Iterable[str | PathLike[str]],
    model: str | PathLike[str] | None = None,
    backend: str = "auto",
    *,
    processes: int | None = None,
    ray: str | None = None,
) -> Generator[ScanResult]:
    """Return a blocking generator of the results for `paths`, in order. An unreadable file has the verdict `error`.

    `processes` defaults to one, or with `ray`, the address of a Ray cluster, to one per free core.
    """
    if isinstance(paths, str | PathLike):
        raise CallguardError("paths must be a list of paths, even if it holds only one.")
    if processes is None and ray is None:
        processes = 1
    pool = create_scan_pool(None if model is None else Path(model), backend, processes, ray)
    thread_count = get_decoder_thread_count(processes) if processes and ray is None else 1
    return _scan_sources(pool, [fspath(path) for path in paths], thread_count)


def create_scan_pool(model: ModelSet | Path | None, backend: str, processes: int | None, ray: str | None) -> ScanPool:
    """Return a pool of local processes, or of actors on the cluster at `ray`."""
    if ray is None:
        return ScanPool(model, backend, processes=processes)
    return ScanPool(model, backend, processes=processes, transport=lambda models: RayTransport(ray, models, backend))


def _scan_sources(pool: ScanPool, sources: list[str], thread_count: int) -> Generator[ScanResult]:
    with closing(pool.map(ScanJob(source, partial(_scan_file, thread_count)) for source in sources)) as results:
        for source, result in zip(sources, results, strict=True):
            if isinstance(result, CallguardError):
                yield ScanResult(source, "error", error=str(result))
            else:
                yield replace(result, source=source)


def _scan_file(thread_count: int, scanner: Scanner, path: Path, _: ProgressCallback) -> ScanResult:
    return scanner.scan_file(path, threads=thread_count)

"""`callguard scan`: finds the files, scans them, and prints, records and reports the results."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

from callguard.analysis.scan_result import ScanResult
from callguard.api.file_scan import create_scan_pool
from callguard.batch_scan.job import FileScan, ScanOptions, scan_file
from callguard.batch_scan.outputs import write_output
from callguard.batch_scan.summary import format_conclusion, format_result
from callguard.display.labels import sanitize_text
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from callguard.media.file_discovery import find_media_files
from callguard.workers.process_transport import get_decoder_thread_count
from callguard.workers.scan_pool import ScanJob

if TYPE_CHECKING:
    from callguard.incidents.call_recorder import RecordingSettings


def run_scan(
    names: Sequence[str],
    *,
    as_json: bool,
    report_path: Path | None,
    annotated_path: Path | None,
    model: Path | None,
    backend: str,
    core_count: int | None,
    ray: str | None,
    recording: "RecordingSettings | None",
) -> int:
    """Scan the files and directories in `names`, and return the exit status."""
    models, discovery = ModelSet.open(model), find_media_files(names)
    sources = discovery.sources
    if annotated_path:
        _validate_annotation(annotated_path, sources, ray)
    stdout, stderr = Console(soft_wrap=True, highlight=False), Console(stderr=True, soft_wrap=True, highlight=False)
    columns = ("Scanning", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    progress = Progress(*columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal)
    task_id = progress.add_task("", total=len(sources))
    verdict_counts: Counter[str] = Counter()
    reported_scans: list[FileScan] = []
    with ExitStack() as stack:
        record_scan = recording and stack.enter_context(_open_recorder(recording, names, models))
        temporary_report_path = report_path and stack.enter_context(write_output(report_path, (".html", ".htm")))
        options = ScanOptions(
            collect_history=bool(report_path),
            collect_incidents=bool(recording),
            annotated_path=annotated_path and stack.enter_context(write_output(annotated_path, (".mp4",))),
            decoder_thread_count=1 if ray else get_decoder_thread_count(len(sources), core_count),
        )
        if models.hint:
            stderr.out(f"callguard: {models.hint}")
        jobs = [ScanJob(source, partial(scan_file, options)) for source in sources]
        pool = create_scan_pool(models, backend, core_count, ray)
        outputs = stack.enter_context(closing(pool.map(jobs, lambda done: progress.update(task_id, completed=done))))
        stack.callback(progress.live.stop)
        progress.start()
        for source, output in zip(sources, outputs, strict=True):
            progress.live.stop()  # The progress bar and the results share one terminal.
            if isinstance(output, CallguardError):
                scan = FileScan(ScanResult(source, "error", error=str(output)))
                stderr.out(f"callguard: {sanitize_text(str(output))}")
                if options.annotated_path:
                    options.annotated_path.write_bytes(b"")  # A partial video must not replace an earlier one.
            else:
                scan = replace(output, result=replace(output.result, source=source))
            verdict_counts[scan.result.verdict] += 1
            if record_scan:
                record_scan(scan)
            if as_json:
                print(json.dumps(scan.result.as_json()), flush=True)
            elif not scan.result.error:
                stdout.print(format_result(scan.result))
            if report_path:
                reported_scans.append(scan)
            progress.start()
        progress.live.stop()
        if temporary_report_path and verdict_counts["error"] == len(sources):
            stderr.out(f"callguard: no file could be scanned, so {sanitize_text(str(report_path))} was not written.")
        elif temporary_report_path:
            from callguard.batch_scan.report import render_scan_report

            temporary_report_path.write_text(render_scan_report(reported_scans, models), encoding="utf-8")
    if conclusion := format_conclusion(Counter() if as_json else verdict_counts, discovery.skipped_count):
        (stderr if as_json else stdout).print(conclusion)
    return 2 if verdict_counts["error"] else 1 if verdict_counts["suspect"] else 0


def _validate_annotation(annotated_path: Path, sources: Sequence[str], ray: str | None) -> None:
    if len(sources) > 1:
        raise CallguardError(f"--annotate takes one video, and {len(sources)} files were given.")
    if annotated_path.resolve() == Path(sources[0]).resolve():
        raise CallguardError(f"--annotate would overwrite {annotated_path}, the file to be scanned.")
    if ray is not None:
        raise CallguardError("--annotate writes one video on this machine: leave out --ray.")


@contextmanager
def _open_recorder(
    settings: "RecordingSettings", names: Sequence[str], models: ModelSet
) -> Iterator[Callable[[FileScan], None]]:
    """Yield a blocking function that stores one file's scan in the incident log and sends its webhooks."""
    from callguard.incidents.call_recorder import open_call_recorder

    title = f"Scan of {names[0]}" + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        context = open_call_recorder(settings, kind="scan", title=title, models=models)
        recorder = runner.run(stack.enter_async_context(context))
        try:
            yield lambda scan: runner.run(recorder.record_file(scan.result.source, scan.result.verdict, scan.incidents))
        finally:
            runner.run(stack.aclose())

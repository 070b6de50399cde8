"""Times each stage of the pipeline, and frame arrival to score, at 360p, 720p and 1080p with 1, 4 and 16 faces.

Stages are in CPU time on one thread, in the order that a worker runs them, so the CPU caches are as they are live.
Arrival to score is wall time through a worker process: from an encoded frame being fed to its result coming back.
The whole check is `Pipeline.process_frame`: track, cues, score, and "crop and the rest".
The baseline is the paper's network alone, with random weights, in PyTorch eager. Needs the `dev` extra.
"""

import asyncio
import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
from support import media
from support import report as reporting
from support.media import FRAMES_PER_S, Clip
from support.system_load import OtherLoad

from callguard.analysis.cues.detector import CueDetector
from callguard.analysis.events import FrameChecked
from callguard.analysis.pipeline import Pipeline
from callguard.api import EncodedFeed, GuardPool
from callguard.errors import CallguardError
from callguard.faces.tracker import FaceTracker
from callguard.inference.factory import Scorer, open_scorer
from callguard.inference.model import Model
from callguard.media.decoder import Decoder
from callguard.media.sampler import Sampler

CLIP_S = 3
REFERENCE_SCENE = (720, 1)
"""The scene that the targets are about. It runs four times as long as the others."""
WARM_UP_S = 0.5
"""Every tile of a stream's first frame is searched. It has its own row, and the others exclude this much."""


class Stopwatch:
    """Accumulates the CPU time of calls, in ms, by name."""

    def __init__(self) -> None:
        self.ms: dict[str, float] = defaultdict(float)

    def timed(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start_s = time.process_time()
            result = function(*arguments, **keywords)
            self.ms[name] += 1000 * (time.process_time() - start_s)
            return result

        return call


class TimedScorer:
    def __init__(self, scorer: Scorer, stopwatch: Stopwatch) -> None:
        self._score = stopwatch.timed("score", scorer.score)
        self.faces = 0

    def score(self, crops: Any) -> Any:
        self.faces = len(crops)
        return self._score(crops)


def time_stages(
    report: reporting.Report, scene: dict[str, Any], clip: Clip, scorer: Scorer, options: Any
) -> float | None:
    """Add a row for each stage. Returns the mean CPU ms to track, crop and score, for each face scored, if any was."""
    stopwatch, decoder, sampler, other_load = Stopwatch(), Decoder(options.codec), Sampler(seed=0), OtherLoad()
    samples: dict[str, list[float]] = defaultdict(list)
    timed, tracked, scored = TimedScorer(scorer, stopwatch), [], []
    with (
        FaceTracker() as tracker,
        Pipeline("bench", scorer.model.card, tracker=tracker, gallery=True) as pipeline,
        patch.object(CueDetector, "update", stopwatch.timed("cues", CueDetector.update)),
    ):
        tracker.update = stopwatch.timed("track", tracker.update)
        for count, data in enumerate(
            itertools.islice(itertools.cycle(clip), get_frame_count(scene, 2 * options.seconds))
        ):
            stopwatch.ms.clear()
            timed.faces = 0
            (frame,) = stopwatch.timed("decode", decoder.decode)(data, count / FRAMES_PER_S)
            if sample := sampler.offer(frame):
                stopwatch.timed("convert to RGB", getattr)(sample, "image")
                *_, checked = stopwatch.timed("all", pipeline.process_frame)(sample, timed)
                whole_ms = stopwatch.ms.pop("all")
                but_cues_ms = whole_ms - stopwatch.ms["cues"]
                stopwatch.ms["crop and the rest"] = but_cues_ms - stopwatch.ms["track"] - stopwatch.ms["score"]
                stopwatch.ms |= {"track, crop and score": but_cues_ms, "whole check": whole_ms}
                if not count:
                    samples["first frame"].append(whole_ms)
                elif frame.time_s >= WARM_UP_S:
                    tracked.append(len(checked.faces))
                    scored.append(timed.faces)
            if frame.time_s >= WARM_UP_S:
                for stage, ms in stopwatch.ms.items():
                    samples[stage].append(ms)
    columns = {
        "tracked": statistics.fmean(tracked),
        "scored": statistics.fmean(scored),
        "other_load": other_load.get_core_count(),
    }
    for stage, samples_ms in samples.items():
        report.add({**scene, "stage": stage}, samples_ms, mean_ms=statistics.fmean(samples_ms), **columns)
    return sum(samples["track, crop and score"]) / sum(scored) if any(scored) else None


def get_frame_count(scene: dict[str, Any], seconds: float) -> int:
    return round(FRAMES_PER_S * (WARM_UP_S + seconds * (4 if tuple(scene.values()) == REFERENCE_SCENE else 1)))


async def time_arrivals(report: reporting.Report, scenes: list[tuple[dict[str, Any], Clip]], options: Any) -> None:
    """Feed each clip to a worker in real time, and add a row of the delays until its results."""
    async with GuardPool(options.model, options.backend) as pool:
        await asyncio.sleep(options.seconds / 2)  # The other workers load once the first is ready.
        for scene, clip in scenes:
            other_load = OtherLoad()
            feed = pool.encoded(str(scene), options.codec, lambda: None, gallery=True)
            delays_ms = await measure_delays(feed, clip, get_frame_count(scene, options.seconds))
            labels = {**scene, "stage": "arrival to score"}
            row = report.add(
                labels, delays_ms, mean_ms=statistics.fmean(delays_ms), other_load=other_load.get_core_count()
            )
            if tuple(scene.values()) == REFERENCE_SCENE:
                report.add_target("arrival to score at 720p: p95, ms", row["p95_ms"], at_most=40)


async def measure_delays(feed: EncodedFeed, clip: Clip, frame_count: int) -> list[float]:
    """Return the ms from arrival to result of each sample, over at least `frame_count` frames of `clip`."""
    arrivals_s: list[float] = []
    delays_ms: list[float] = []

    async def read_events() -> None:
        async for event in feed:
            if isinstance(event, FrameChecked) and event.time_s >= WARM_UP_S:
                arrival_s = arrivals_s[min(round(event.time_s * FRAMES_PER_S), len(arrivals_s) - 1)]
                delays_ms.append(1000 * (time.perf_counter() - arrival_s))

    reader, start_s = asyncio.create_task(read_events()), time.perf_counter()
    for index, data in enumerate(itertools.cycle(clip)):
        if index >= frame_count and (delays_ms or feed.problem):
            break
        await asyncio.sleep(start_s + index / FRAMES_PER_S - time.perf_counter())
        arrivals_s.append(time.perf_counter())
        feed.feed(data, index / FRAMES_PER_S)
    feed.close()
    await reader
    if not delays_ms:
        raise CallguardError(f"No frame was checked ({feed.problem}).")
    return delays_ms


def time_paper(report: reporting.Report, repeats: int) -> float:
    """Return the mean CPU ms of the paper's network for one face."""
    import torch  # Late, so that it shares nothing with the stages.

    from callguard.inference.synthetic_crops import generate_synthetic_crops
    from callguard.recce.network import Recce
    from callguard.recce.scorer import DeployedNetwork

    torch.set_num_threads(1)
    card, samples = Model.open_metadata(Path("recce-xception")).card, []
    network, crops = (
        DeployedNetwork(Recce(card.network)).eval(),
        torch.from_numpy(generate_synthetic_crops(card.crop.size_px, 1)),
    )
    with torch.inference_mode():
        network(crops, scores_only=True)
        other_load = OtherLoad()
        for _ in range(repeats):
            start_s = time.process_time()
            network(crops, scores_only=True)
            samples.append(1000 * (time.process_time() - start_s))
    labels = {"height_px": None, "faces": 1, "stage": "the paper's network in PyTorch eager"}
    return report.add(labels, samples, mean_ms=statistics.fmean(samples), other_load=other_load.get_core_count())[
        "mean_ms"
    ]


def main() -> None:
    parser = reporting.create_parser(__doc__)
    media.add_options(parser)
    heights = list(media.BITRATES_BPS)
    parser.add_argument("--height", type=int, nargs="+", choices=heights, default=heights)
    parser.add_argument("--faces", type=int, nargs="+", choices=[1, 4, 9, 16, 25], default=[1, 4, 16])
    parser.add_argument("--backend", choices=["auto", "openvino", "tensorrt"], default="openvino")
    parser.add_argument("--seconds", type=media.parse_duration, default=4.0, help="of live video for each scene")
    parser.add_argument("--no-paper", action="store_true", help="leave out the baseline, which needs PyTorch")
    options = parser.parse_args()

    cv2.setNumThreads(1)
    machine = reporting.describe_machine(["av", "mediapipe", "openvino", "torch"])
    report = reporting.Report(f"The pipeline, for each frame of {options.codec.upper()}", machine)
    scenes, ms_per_face = [], None
    with open_scorer(Model.open(options.model), options.backend) as scorer:
        machine["model"] = f"{scorer.model.card.name}, {scorer.description}"
        for height_px, faces in itertools.product(options.height, options.faces):
            images = media.generate_images(options.video, height_px, min(CLIP_S, 2 * options.seconds), faces)
            scenes.append(({"height_px": height_px, "faces": faces}, media.encode_clip(images, options.codec)))
            taken_ms = time_stages(report, *scenes[-1], scorer, options)
            if (height_px, faces) == REFERENCE_SCENE:
                ms_per_face = taken_ms
    asyncio.run(time_arrivals(report, scenes, options))
    paper_ms = None if options.no_paper else time_paper(report, repeats=max(1, round(2 * options.seconds)))
    if ms_per_face:
        report.add_target("track, crop and score at 720p: mean ms a face", ms_per_face, at_most=8)
        if paper_ms:
            report.add_target("times the paper's network in PyTorch eager", paper_ms / ms_per_face, at_least=30)
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)

"""Measures the latency from the first forged frame to the warning on the host's page, in Chromium.

In each trial a new guest sends real video at 720p30, then the fake. The baseline feeds the same frames straight
to the pipeline and counts media time: that is the wait for evidence, and the rest is what the relay and the page add.
`--load` adds other guarded calls to the relay, which compete for the large model and for the cores that it uses.
By default the fake is the demo's simple forgery, so this measures speed and says nothing of accuracy.
Everything runs in a network namespace. Needs Linux, `chromium` and the `dev` extra.
"""

import asyncio
import itertools
import random
import shutil
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import Any

import cv2
from playwright.async_api import Page, async_playwright
from support import media, netns
from support import report as reporting
from support.media import FRAMES_PER_S, Clip
from support.peers import Sender
from support.servers import LOOPBACK, CallguardServer, drain_messages, publish
from support.system_load import OtherLoad
from yarl import URL

from callguard.analysis.events import WarningChanged
from callguard.analysis.pipeline import Pipeline
from callguard.errors import CallguardError
from callguard.faces.tracker import FaceTracker
from callguard.inference.factory import open_scorer
from callguard.inference.model_set import ModelSet
from callguard.media.decoder import Decoder
from callguard.media.sampler import sample_frames
from callguard.relay.demo.client import join_call
from callguard.relay.demo.video_source import create_forgery

CLIP_S = 4
WARNING_TIMEOUT_S = 30
EARLY, MISSED = "false_positives", "false_negatives"
CHROMIUM = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
NO_CAMERA = "--use-fake-ui-for-media-stream=deny"
# Runs before each repaint, so the time is that of the first frame to show the banner.
BANNER_SHOWN = "() => !document.querySelector('#warning').hidden && Date.now()"

Outcome = float | str
"""The latency in ms, or EARLY or MISSED."""


def encode_clips(options: Any) -> tuple[Clip, Clip]:
    """Return the real clip and the forged clip."""
    length_s = min(CLIP_S, options.real_seconds)
    if options.video:
        videos = [media.generate_images(video, 720, length_s) for video in (options.video, options.fake)]
    else:
        real = media.load_portrait()
        with FaceTracker() as tracker:
            portraits = [real, create_forgery(real, tracker.update(real, 0)[0].points)]
        videos = [media.simulate_camera(still, (1280, 720), length_s) for still in portraits]
    return media.encode_clip(videos[0], options.codec), media.encode_clip(videos[1], options.codec)


def run_offline_trials(real: Clip, fake: Clip, leads_s: list[float], options: Any) -> list[Outcome]:
    """Return the outcome for each of `leads_s`, with frames fed directly to the pipeline."""

    def run_trial(lead_s: float) -> Outcome:
        decoder, lead = Decoder(options.codec), round(lead_s * FRAMES_PER_S)
        before = itertools.islice(itertools.cycle(real), lead)
        after = itertools.islice(itertools.cycle(fake), WARNING_TIMEOUT_S * FRAMES_PER_S)
        frames = (decoder.decode(data, count / FRAMES_PER_S)[0] for count, data in enumerate([*before, *after]))
        large_card = models.large and models.large.card
        with Pipeline("bench", models.small.card, large_card=large_card, tracker=tracker) as pipeline:
            for frame in sample_frames(frames):
                if any(isinstance(event, WarningChanged) for event in pipeline.process_frame(frame, *scorers)):
                    wait_s = frame.time_s - lead / FRAMES_PER_S
                    return EARLY if wait_s < 0 else 1000 * wait_s
        return MISSED

    models = ModelSet.open(options.model)
    with ExitStack() as stack, FaceTracker() as tracker:
        scorers = [stack.enter_context(open_scorer(model)) for model in models.members]
        return [run_trial(lead_s) for lead_s in leads_s]


async def run_live_trial(page: Page, link: URL, real: Clip, fake: Clip, lead_s: float, codec: str) -> Outcome:
    async with AsyncExitStack() as stack:
        guest = await stack.enter_async_context(join_call(link, "Guest"))
        sender = await stack.enter_async_context(Sender(real, codec, LOOPBACK))
        await publish(guest, sender)
        drain_messages(stack, guest, [])
        shown = asyncio.create_task(page.wait_for_function(BANNER_SHOWN, polling="raf", timeout=0))
        await asyncio.sleep(lead_s)
        switched_s = time.time()
        sender.play(fake)
        try:
            wait_ms = await (await asyncio.wait_for(shown, WARNING_TIMEOUT_S)).json_value() - 1000 * switched_s
        except TimeoutError:
            wait_ms = None
    await page.locator(".tile").wait_for(state="detached")
    await page.evaluate("document.querySelector('#acknowledge').click()")
    return MISSED if wait_ms is None else EARLY if wait_ms < 0 else wait_ms


async def run_live_trials(
    real: Clip, fake: Clip, leads_s: list[float], load: int, options: Any, machine: dict[str, str]
) -> list[Outcome]:
    """Return the outcome for each of `leads_s`, on a relay that also guards `load` calls of `real`."""
    async with AsyncExitStack() as stack, async_playwright() as playwright:
        relay = CallguardServer(stack, options.codec, load + 1, options.model)
        await relay.start()
        links = relay.take_links()
        host_link, guest_link = links["host"], URL(links["guest"])
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*CHROMIUM, NO_CAMERA]
        )
        machine["chromium"] = browser.version
        page = await browser.new_page()
        await page.goto(host_link)
        await page.get_by_label("Your name").fill("Host")
        await page.keyboard.press("Enter")
        await page.locator("#leave").wait_for()
        for _ in range(load):
            await relay.start_call(real)
        return [await run_live_trial(page, guest_link, real, fake, lead_s, options.codec) for lead_s in leads_s]


def add_row(report: reporting.Report, name: str, outcomes: list[Outcome], other_load_meter: OtherLoad) -> None:
    failures = Counter(outcome for outcome in outcomes if isinstance(outcome, str))
    if not (waits_ms := [outcome for outcome in outcomes if not isinstance(outcome, str)]):
        raise CallguardError(
            f"No latency was measured: the model warned of real video in {failures[EARLY]} trials, and gave "
            f"no warning within {WARNING_TIMEOUT_S} s in {failures[MISSED]}. Pass another --video and --fake."
        )
    report.add(
        {"to": name},
        waits_ms,
        **{key: failures[key] for key in (EARLY, MISSED)},
        other_load=other_load_meter.get_core_count(),
    )


def main() -> None:
    parser = reporting.create_parser(__doc__)
    media.add_options(parser)
    parser.add_argument("--fake", type=Path, metavar="FILE", help="the forgery that replaces --video")
    parser.add_argument("--trials", type=int, choices=range(1, 1001), default=10, metavar="N")
    parser.add_argument("--real-seconds", type=media.parse_duration, default=3.0, help="before each switch")
    parser.add_argument("--load", type=int, nargs="+", default=[0], metavar="CALLS", help="other calls, for each row")
    options = parser.parse_args()
    if bool(options.video) != bool(options.fake):
        parser.error("--video and --fake go together")
    netns.require_programs("chromium")
    netns.isolate()

    cv2.setNumThreads(1)
    report = reporting.Report(
        "Latency from the first forged frame", reporting.describe_machine(["aiortc", "mediapipe", "openvino"])
    )
    real, fake = encode_clips(options)
    # Spread out, so that the switch falls anywhere among the samples and the smoother's bins.
    leads_s = [options.real_seconds + random.random() / 2 for _ in range(options.trials)]
    other_load_meter = OtherLoad()
    add_row(
        report,
        "the pipeline's warning, in media time",
        run_offline_trials(real, fake, leads_s, options),
        other_load_meter,
    )
    for load in options.load:
        other_load_meter = OtherLoad()
        outcomes = asyncio.run(run_live_trials(real, fake, leads_s, load, options, report.machine))
        add_row(report, f"the host's banner, beside {load} other calls", outcomes, other_load_meter)
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)

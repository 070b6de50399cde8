"""A running challenge. It uses the event loop's clock, because a sender can falsify or stop media time."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from callguard.challenge.actions import Action
from callguard.challenge.observation import Observation
from callguard.challenge.result import Outcome, VerificationResult, evaluate_challenge
from callguard.challenge.schedule import ChallengeSchedule, Prompt, sample_actions

MIN_OBSERVATION_INTERVAL_S = 0.012
"""Observations that arrive faster are dropped, which bounds memory at any frame rate."""
STOPPED = "it was stopped before the end"


class Observable(Protocol):
    """A live stream that can report observations."""

    def observe(self, on_observation: Callable[[Observation], None] | None, face_id: int | None = None) -> None:
        """Analyse every frame and pass `face_id`, or else the largest face, to `on_observation`. None stops this."""


class Verification:
    """Starts immediately. `on_prompt` receives each prompt, and `result` resolves within 20 s, even without video."""

    def __init__(
        self,
        stream: Observable,
        on_prompt: Callable[[Prompt], None],
        face_id: int | None = None,
        actions: Sequence[Action] | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.result: asyncio.Future[VerificationResult] = self._loop.create_future()
        self._stream, self._on_prompt = stream, on_prompt
        self._schedule = ChallengeSchedule(actions or sample_actions())
        self._observations: list[Observation] = []
        self._start_s = self._loop.time()
        self._step: int | None = None
        self._timer = self._loop.call_soon(self._update_prompt)
        self.result.add_done_callback(lambda result: self._release_stream() if result.cancelled() else None)
        stream.observe(self._add_observation, face_id)

    def skip(self, step: int) -> None:
        """Skip the action whose `Prompt.step` is `step`."""
        if not self.result.done():
            self._schedule.skip_step(step, self._elapsed_s)
            self._update_prompt()

    def decline(self) -> None:
        """End the challenge as declined, and discard its observations."""
        self._set_result(lambda: VerificationResult(Outcome.DECLINED))

    def stop(self, reason: str = STOPPED) -> None:
        """End the challenge as not completed, for `reason`."""
        self._set_result(lambda: evaluate_challenge(self._schedule, self._observations, reason))

    @property
    def _elapsed_s(self) -> float:
        return self._loop.time() - self._start_s

    def _add_observation(self, observation: Observation) -> None:
        if not self._observations or self._elapsed_s - self._observations[-1].time_s >= MIN_OBSERVATION_INTERVAL_S:
            self._observations.append(replace(observation, time_s=self._elapsed_s))

    def _update_prompt(self) -> None:
        self._timer.cancel()
        if (prompt := self._schedule.get_prompt(self._elapsed_s)) is None:
            self._set_result(lambda: evaluate_challenge(self._schedule, self._observations))
            return
        self._timer = self._loop.call_later(prompt.seconds, self._update_prompt)
        if prompt.step != self._step:
            self._step = prompt.step
            self._on_prompt(prompt)

    def _set_result(self, create_result: Callable[[], VerificationResult]) -> None:
        if not self.result.done():
            self.result.set_result(create_result())
            self._release_stream()

    def _release_stream(self) -> None:
        self._timer.cancel()
        self._stream.observe(None)
        self._observations.clear()

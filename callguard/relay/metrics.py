"""The relay's Prometheus metrics. No label names a room or a person."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from callguard.relay.rooms.registry import RoomRegistry

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class StageHistogram:
    """The `on_stage` callback of a `GuardPool`."""

    def __init__(self) -> None:
        help_text = "Time that a frame spends in each stage"
        self.histogram = Histogram("callguard_stage_seconds", help_text, ["stage"], registry=None, buckets=_BUCKETS_S)
        self._stages = {stage: self.histogram.labels(stage) for stage in ("decode", "track", "score", "total")}

    def __call__(self, stage: str, span_s: float) -> None:
        self._stages[stage].observe(span_s)


def create_registry(stages: StageHistogram, rooms: RoomRegistry) -> CollectorRegistry:
    metrics = CollectorRegistry()
    ProcessCollector(registry=metrics)
    metrics.register(stages.histogram)
    metrics.register(_RelayCollector(rooms))
    return metrics


class _RelayCollector(Collector):
    """Reads the values at each scrape, so that no other module depends on Prometheus."""

    def __init__(self, rooms: RoomRegistry) -> None:
        self._rooms = rooms

    def collect(self) -> Iterator[Metric]:
        context = self._rooms.context
        pool, publisher, monitors = context.pool, context.publisher, context.active_monitors
        room_sizes = [len(room.participants) for room in self._rooms.list_live_rooms()]
        degraded = sum(feed.problem is not None for feed in pool.feeds.values())
        rates = [monitor.recorder.checks_per_s for monitor in monitors]
        for name, help_text, gauge in (
            ("calls", "Rooms with somebody in the call", sum(map(bool, room_sizes))),
            ("participants", "People in calls", sum(room_sizes)),
            ("workers", "Analysis workers that answer, the spare among them", pool.workers),
            ("sampling_rate_hertz", "Frames checked a second, in the mean stream", fmean(rates or [0])),
            ("webhooks_pending", "Deliveries that have yet to succeed", publisher.webhooks.pending_count),
            ("log_failing", "1 while the incident log cannot be written", publisher.writer.error is not None),
        ):
            yield GaugeMetricFamily(f"callguard_{name}", help_text, gauge)
        for name, help_text, count in (
            ("checked_frames", "Frames analysed", context.checked_frame_count),
            ("dropped_frames", "Frames that never reached a decoder", pool.dropped_frames),
            ("worker_failures", "Analysis workers that died or hung", pool.worker_failures),
            ("log_lost_changes", "Changes that never reached the incident log", publisher.writer.lost_count),
        ):
            yield CounterMetricFamily(f"callguard_{name}", help_text, count)
        states = {"ok": len(pool.feeds) - degraded, "degraded": degraded}
        yield _create_labelled_metric(GaugeMetricFamily, "streams", "Streams being guarded", "state", states)
        yield _create_labelled_metric(
            CounterMetricFamily, "incidents", "Warnings and other incidents", "type", publisher.counts
        )
        yield _create_labelled_metric(
            CounterMetricFamily, "webhooks", "Attempts to deliver", "outcome", publisher.webhooks.outcomes
        )
        yield _create_labelled_metric(GaugeMetricFamily, "model_info", "The model in use", "version", {pool.model: 1})


def _create_labelled_metric(
    family_type: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    help_text: str,
    label: str,
    values: Mapping[str, int],
) -> Metric:
    family = family_type(f"callguard_{name}", help_text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family

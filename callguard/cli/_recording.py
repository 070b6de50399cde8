"""The options with which `scan` and `watch` write to the relay's incident log and webhooks."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from callguard.incidents.call_recorder import RecordingSettings


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--record` and `--relay-config` to `command`, which receives `recording: RecordingSettings | None`."""

    @click.option("--record", is_flag=True, help="Write to the relay's incident log, and send its webhooks.")
    @click.option(
        "--relay-config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The relay's settings file, for --record. Implies --record.",
    )
    @functools.wraps(command)
    def run_command(record: bool, relay_config: Path | None, **arguments: Any) -> None:
        command(recording=_load_recording_settings(relay_config) if record or relay_config else None, **arguments)

    return run_command


def _load_recording_settings(config_path: Path | None) -> "RecordingSettings":
    from callguard.incidents.call_recorder import RecordingSettings
    from callguard.incidents.signing import parse_webhook_secret
    from callguard.relay.settings import load_settings

    settings = load_settings(config_path, {})
    key = parse_webhook_secret(settings.webhook_secret.get_secret_value()) if settings.webhook_secret else b""
    return RecordingSettings(settings.incident_log, settings.incident_days, tuple(map(str, settings.webhook_urls)), key)

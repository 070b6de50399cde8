"""The Jinja2 environment of the reports. Every value is HTML-escaped."""

import base64
import time
from datetime import datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from callguard.display import labels
from callguard.incidents.incident import format_reason, format_review, get_id_timestamp


def render_template(name: str, **context: object) -> str:
    """Return the template `name`, rendered with `context`."""
    return _environment.get_template(name).render(context, generated_at_s=time.time(), version=version("callguard"))


def _format_local_time(time_s: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC%z") -> str:
    return datetime.fromtimestamp(time_s).astimezone().strftime(pattern)


def _format_duration(duration_s: float) -> str:
    minutes, seconds = divmod(round(duration_s), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


_environment = Environment(
    loader=PackageLoader("callguard.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals["labels"] = labels
_environment.filters |= {
    "data_url": lambda jpeg: f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
    "duration": _format_duration,
    "id_time": get_id_timestamp,
    "iso_time": lambda text: datetime.fromisoformat(text).timestamp(),
    "local_time": _format_local_time,
    "media_time": labels.format_timestamp,
    "percent": "{:.2%}".format,
    "printable": labels.sanitize_text,
    "reason": format_reason,
    "review": format_review,
    "sentence": lambda text: text[:1].upper() + text[1:],
}

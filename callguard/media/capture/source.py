"""The description of a live video source."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Region(NamedTuple):
    """A rectangle on the screen."""

    width_px: int
    height_px: int
    left_px: int
    top_px: int


@dataclass(frozen=True)
class Source:
    """`name` is safe to display. `address` may contain a password, and is passed only to FFmpeg."""

    kind: Literal["camera", "screen", "stream", "file"]
    name: str
    address: str = field(repr=False)
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    crop: Region | None = None
    """Applied after decoding, on a platform that can only capture the whole screen."""

    @property
    def scheme(self) -> str | None:
        """The URL scheme of a stream, or None for other kinds."""
        return self.address.partition("://")[0] if self.kind == "stream" else None

"""A host's assessment of a warning."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Review(BaseModel):
    """The body of a review request."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    verdict: Literal["confirmed", "false_positive"]
    note: str = Field(default="", max_length=2000)

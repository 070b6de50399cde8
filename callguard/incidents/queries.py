"""SQL fragments that the stores share."""

import json
from collections.abc import Collection, Mapping

LATEST_REVIEW = """iif(type = 'warning.raised', (
    SELECT json_extract(review.json, '$.data.review') FROM incidents AS review
    WHERE review.type = 'warning.reviewed' AND json_extract(review.json, '$.data.warning') = +incidents.id
    ORDER BY review.id DESC LIMIT 1
), NULL)"""
"""For a row of `incidents`: the JSON of its latest review, or NULL."""


def join_conditions(conditions: Mapping[str, object]) -> tuple[str, list[object]]:
    """Return the conjunction of the `conditions` whose parameter is not None, and those parameters."""
    selected = {condition: parameter for condition, parameter in conditions.items() if parameter is not None}
    return " AND ".join(selected) or "1", list(selected.values())


def encode_list(values: Collection[str]) -> str | None:
    """Return `values` as a parameter for `json_each`, or None if it is empty."""
    return json.dumps(list(values)) if values else None

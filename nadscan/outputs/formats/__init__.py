"""Write a JSON object on one line, for the `json` and `eve` formats."""

import json
from typing import Any

from nadscan.core.formatting import iso_datetime

_ENCODER = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=iso_datetime
)


def json_line(fields: dict[str, Any]) -> str:
    return _ENCODER.encode(_drop_empty(fields)) + "\n"


def _drop_empty(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out unknown values, rather than fill them with a placeholder."""
    pruned = ((k, _drop_empty(v) if isinstance(v, dict) else v) for k, v in fields.items())
    return {name: value for name, value in pruned if value or value not in (None, {}, [], ())}

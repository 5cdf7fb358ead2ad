"""One JSON object on one line, as the `json` and `eve` formats have it."""

import json
from typing import Any


def json_line(fields: dict[str, Any]) -> str:
    line = json.dumps(
        _without_gaps(fields), separators=(",", ":"), ensure_ascii=False, allow_nan=False
    )
    return line + "\n"


def _without_gaps(fields: dict[str, Any]) -> dict[str, Any]:
    """What is unknown is left out, never filled with a placeholder."""
    pruned = {k: _without_gaps(v) if isinstance(v, dict) else v for k, v in fields.items()}
    return {name: value for name, value in pruned.items() if value not in (None, {}, [], ())}

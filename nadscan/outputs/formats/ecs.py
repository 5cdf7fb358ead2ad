"""Write an alert as a line of JSON in the Elastic Common Schema."""

from functools import reduce
from typing import Any

from nadscan import __version__
from nadscan.outputs.alert import Alert
from nadscan.outputs.formats import json_line
from nadscan.outputs.formats.fields import values_for

ECS_VERSION = "9.4.0"
_CONSTANTS = {
    "ecs.version": ECS_VERSION,
    "event.kind": "alert",
    "event.category": ["network", "intrusion_detection"],
    "event.type": ["info"],
    "event.module": "nadscan",
    "event.dataset": "nadscan.incident",
    "observer": {"product": "nadscan", "type": "ids", "version": __version__},
}


def ecs_line(alert: Alert) -> str:
    event: dict[str, Any] = {}
    for path, value in (values_for("ecs", alert) | _CONSTANTS).items():
        *parents, name = path.split(".")
        reduce(lambda outer, key: outer.setdefault(key, {}), parents, event)[name] = value
    return json_line(event)

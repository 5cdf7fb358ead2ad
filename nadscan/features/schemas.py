"""The feature schemas, by the name that model files and `nadscan flows` use."""

from collections.abc import Callable
from dataclasses import dataclass

from nadscan.features import behaviour
from nadscan.flow import Array, Flows


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...]
    look_back_us: int
    # From ordered flows, and how many at their start are only look-back, to a row for each other.
    compute: Callable[[Flows, int], Array]


SCHEMAS = {"behaviour": Schema(behaviour.NAMES, behaviour.LOOK_BACK_US, behaviour.compute)}

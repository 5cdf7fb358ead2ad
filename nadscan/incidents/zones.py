"""Decide which hosts are internal, and from that the direction of an incident."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from nadscan.core.addresses import PRIVATE_NETWORKS, IPNetwork, is_within
from nadscan.core.columns import cached
from nadscan.core.flow import Array, Flows, Mask, Zone

_SIDES = ("src", "dst")


class Direction(StrEnum):
    """The values are those of ECS's `network.direction`."""

    UNKNOWN = "unknown"
    INTERNAL = "internal"
    OUTBOUND = "outbound"
    INBOUND = "inbound"
    EXTERNAL = "external"

    @property
    def is_from_inside(self) -> bool:
        return self in (Direction.INTERNAL, Direction.OUTBOUND)


def locate(flows: Flows, home: Sequence[IPNetwork]) -> None:
    for column, zones in zones_of(flows, home).items():
        flows[column] = zones


def zones_of(flows: Flows, home: Sequence[IPNetwork]) -> dict[str, Array]:
    """Return both columns of zones: from `home`, or else the sensor, or else private ranges.

    Without `home`, a flow between two outside hosts gets unknown zones, as the inside is not known.
    """
    inside = np.array([is_within(flows, side, home or PRIVATE_NETWORKS) for side in _SIDES])
    if not home:
        sensed = np.array([flows[f"{side}_zone"] == Zone.INSIDE for side in _SIDES])
        inside = np.where(sensed.any(axis=0), sensed, inside)
    is_known = inside.any(axis=0) | bool(home)
    zones = np.where(inside, np.uint8(Zone.INSIDE), np.uint8(Zone.OUTSIDE)) * is_known
    return {"src_zone": zones[0], "dst_zone": zones[1]}


def directions(flows: Flows) -> Array:
    """Return each flow's index in `Direction`. The flows must have been through `locate`."""
    from_outside, to_outside = (flows[f"{side}_zone"] == Zone.OUTSIDE for side in _SIDES)
    return np.asarray((1 + 2 * from_outside + to_outside) * (flows["src_zone"] != Zone.UNKNOWN))


@cached
def is_from_own_host(flows: Flows) -> Mask:
    """Where the inside is not known, a source in its destination's /16 or /64 counts as well."""
    is_near = (flows["src_high"] == flows["dst_high"]) & (
        (flows["src_high"] != 0) | ((flows["src_low"] ^ flows["dst_low"]) >> 16 == 0)
    )
    zones = flows["src_zone"]
    return np.asarray((zones == Zone.INSIDE) | is_near & (zones == Zone.UNKNOWN))

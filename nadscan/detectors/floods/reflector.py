"""One of the site's own servers as a reflector, on any UDP port."""

import numpy as np

from nadscan.core.columns import by_column, with_sides_swapped
from nadscan.core.flow import Array, Flows, Mask, Zone, copy_flows
from nadscan.core.protocols import UDP
from nadscan.detectors.classes import REFLECTION
from nadscan.detectors.floods.kind import FloodKind, Verdict, busiest, rise_of, share_of, spans_of
from nadscan.detectors.floods.surges import Surge
from nadscan.detectors.signs import Sign

_MIN_AMPLIFICATION, _MAX_REQUEST_BYTES = 3, 200
_MIN_ANSWERED_SHARE = 0.9


def _source_gets_more(flows: Flows) -> Mask:
    """The readers cannot tell which side asked if the victim's port is a server's too."""
    return np.asarray(flows["dst_bytes"] > flows["src_bytes"])


def _is_amplifying(flows: Flows) -> Mask:
    """A download's packets vary, but copies of one small request each get the same reply."""
    smaller = np.minimum(flows["src_bytes"], flows["dst_bytes"])
    found = np.maximum(flows["src_bytes"], flows["dst_bytes"]) >= _MIN_AMPLIFICATION * smaller
    found &= (flows["protocol"] == UDP) & (smaller > 0)
    found &= np.minimum(flows["src_packets"], flows["dst_packets"]) > 0
    chosen = by_column(flows).compress(found)
    turned = with_sides_swapped(chosen, _source_gets_more(chosen))
    replies, requests, size = turned["src_packets"], turned["dst_packets"], turned["dst_bytes"]
    is_even = (size % requests == 0) & (size <= _MAX_REQUEST_BYTES * requests)
    is_one_each = (replies <= requests) & (replies >= _MIN_ANSWERED_SHARE * requests)
    found[found] = is_even & (is_one_each | (replies % requests == 0))
    return np.asarray(found)


def _load(flows: Flows) -> tuple[Array, Array]:
    spans_s = spans_of(flows)
    return flows["src_packets"] / spans_s, spans_s


def _judge(flows: Flows, surge: Surge) -> Verdict:
    """A resolver asks as often, but for many names, and gets answers of many sizes."""
    requests, sizes = flows["dst_packets"], copy_flows(flows)
    sizes["dst_bytes"] /= requests
    sizes["src_bytes"] = 10 * np.log(sizes["src_bytes"] / requests)  # In steps of a tenth.
    kinds = len(busiest(sizes, ("sent", "received"), 0.8, requests))
    reflectors, total = len(busiest(flows, ("src",), 0.8, requests)), requests.mean() * surge.flows
    signs = [
        Sign("copies", kinds, "one small request is repeated in the victim's name"),
        Sign("requests", total, "{:,.0f} requests"),
        Sign("requests_each", total / reflectors, "each server got only {:,.0f} requests"),
        Sign("own", share_of(flows["dst_zone"] == Zone.INSIDE), "one of your hosts asked"),
    ]
    return Verdict(REFLECTION, "own_reflector", [*signs, rise_of(surge)])


OWN_REFLECTOR = FloodKind(
    select=_is_amplifying,
    victim_is_source=_source_gets_more,
    victim=("dst",),
    load=_load,
    min_load=40,
    judge=_judge,
    max_without_baseline_s=np.inf,
)

"""Logs made from one packet in many, which lose most replies and so cannot be judged."""

import re
from collections.abc import Collection

import numpy as np

from nadscan.addresses import host_numbers
from nadscan.flow import TCP, Array, counts_a_reply
from nadscan.inputs.headers import SYN
from nadscan.inputs.logs.records import Records
from nadscan.inputs.report import InputReport

SAMPLED = "sampled traffic"
ADVICE = (
    "sampled NetFlow or sFlow loses most replies, so that ordinary hosts look like scanners. "
    "Export every flow, or scan a capture"
)

_DATA_PACKET_BYTES = 100
_FEWEST_HOSTS, _FEWEST_FLOWS = 10, 20
_LEAST_RATE = 16  # A smaller common factor could come from retries or a mirror port.


def refuse(report: InputReport) -> None:
    report.withdraw(SAMPLED, report.used)
    report.fail(ADVICE)


def states_sampling(rate: str) -> bool:
    """For 1000, "1:1000", 0.001 or "true", but not for 1 or 0."""
    number = re.search(r"(\d+(?:[.,]\d+)?)\D*$", rate[-40:])
    return float(number[1].replace(",", ".")) not in (0, 1) if number else rate.lower() == "true"


def carries_data(records: Records) -> Array:
    flows = records.flows
    is_large = [
        flows[f"{side}_bytes"] > _DATA_PACKET_BYTES * flows[f"{side}_packets"]
        for side in ("src", "dst")
    ]
    return np.asarray((flows["protocol"] == TCP) & np.logical_or(*is_large))


def sampled_origins(records: Records, suspects: Collection[int]) -> list[int]:
    """Which of these logs are sampled without saying so. Their records have been paired.

    One that is too short to tell shares the verdict on them all.
    """
    if not suspects:
        return []
    order = np.argsort(records.notes["origin"])
    order = order[np.isin(records.notes["origin"][order], list(suspects))]
    origins = records.notes["origin"][order]
    of_all = _is_sampled(records.take(order))
    verdicts = {
        origin: _is_sampled(records.take(order[slice(*origins.searchsorted([origin, origin + 1]))]))
        for origin in suspects
    }
    return [origin for origin, own in verdicts.items() if (of_all if own is None else own)]


def _is_sampled(records: Records) -> bool | None:
    """A collector may have multiplied every count by the rate, as nfcapd does.

    Otherwise most hosts send and get TCP data only in scraps: a packet or two, with no handshake
    and no reply. Hosts are counted, so that a flood or a sweep of scraps decides nothing.
    """
    counts = np.nan_to_num([records.flows["src_packets"], records.flows["dst_packets"]])
    if (
        len(records) >= _FEWEST_FLOWS
        and np.gcd.reduce(counts.astype(np.int64), None) >= _LEAST_RATE
    ):
        return True
    records = records.only(carries_data(records))
    flows, flags = records.flows, records.notes["src_flags"]
    is_few = (flows["src_packets"] <= 2) | (flows["src_bytes"] % flows["src_packets"] == 0)
    is_scrap = is_few & ~counts_a_reply(flows) & ((flags < 0) | (flags & SYN == 0))
    shares = []
    for side in ("src", "dst"):
        hosts, places = np.unique(host_numbers(flows, side), return_inverse=True)
        if len(hosts) < _FEWEST_HOSTS:
            return None
        shares.append(np.mean(np.bincount(places, is_scrap) / np.bincount(places)))
    return bool(min(shares) > 0.5)

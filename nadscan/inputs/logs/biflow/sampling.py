"""Logs made from one packet in many, which lose most replies and so cannot be judged."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array, has_reply
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.protocols import SYN, TCP
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.records import Records

SAMPLED = "sampled traffic"
ADVICE = (
    "sampled NetFlow or sFlow loses most replies, so that ordinary hosts look like scanners. "
    "Export every flow, or scan a capture"
)

# One of a flow's two hosts.
END = np.dtype([("host", "i8"), ("origin", "u4"), ("side", "u1"), ("is_scrap", "?")], align=True)

_SIDES = ("src", "dst")
_DATA_PACKET_BYTES = 100
_MIN_HOSTS, _MIN_FLOWS = 10, 20
_MIN_RATE = 16  # A smaller common factor could come from retries or a mirror port.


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


@dataclass(frozen=True)
class Counts:
    """For each log, its paired records, and the greatest common factor of their packets."""

    records: Array
    factors: Array

    @classmethod
    def none(cls, logs: int) -> "Counts":
        return cls(np.zeros(logs, np.int64), np.zeros(logs, np.int64))

    @classmethod
    def of(cls, records: Records, logs: int) -> "Counts":
        origins, factors = records.metadata["origin"], np.zeros(logs, np.int64)
        for column in ("src_packets", "dst_packets"):
            np.gcd.at(factors, origins, np.nan_to_num(records.flows[column]).astype(np.int64))
        return cls(np.bincount(origins, minlength=logs), factors)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.records + other.records, np.gcd(self.factors, other.factors))


def ends_of(records: Records) -> Array:
    """Of the paired records that carry TCP data."""
    records = records.filter(carries_data(records))
    flows, flags = records.flows, records.metadata["src_flags"]
    is_few = (flows["src_packets"] <= 2) | (flows["src_bytes"] % flows["src_packets"] == 0)
    ends = np.empty((len(_SIDES), len(flows)), END)
    ends["host"], ends["side"] = [host_hashes(flows, side) for side in _SIDES], [[0], [1]]
    ends["origin"] = records.metadata["origin"]
    ends["is_scrap"] = is_few & ~has_reply(flows) & ((flags < 0) | (flags & SYN == 0))
    return ends.ravel()


def host_totals(ends: Array, logs: int) -> Array:
    """For each log and then all together, for each side: its hosts, and their shares of scraps.

    The totals of different hosts' ends add up.
    """
    totals = np.zeros((2, (logs + 1) * len(_SIDES)))
    for origins in (ends["origin"].astype(np.int64), logs):
        cells = len(_SIDES) * origins + ends["side"].astype(np.int64)
        hosts = np.unique(combine_hashes(ends["host"], cells), return_inverse=True)[1]
        weights = 1 / np.bincount(hosts)[hosts]
        totals += [
            np.bincount(cells, w, totals.shape[1]) for w in (weights, weights * ends["is_scrap"])
        ]
    return totals.reshape(2, logs + 1, len(_SIDES)).swapaxes(0, 1)


def sampled_origins(suspects: Collection[int], counts: Counts, totals: Array) -> list[int]:
    """Which of these logs are sampled without saying so.

    One that is too short to tell shares the verdict on them all.
    """
    of_all = _is_sampled(counts.records.sum(), np.gcd.reduce(counts.factors), *totals[-1])
    verdicts = {n: _is_sampled(counts.records[n], counts.factors[n], *totals[n]) for n in suspects}
    return [origin for origin, own in verdicts.items() if (of_all if own is None else own)]


def _is_sampled(records: int, factor: int, hosts: Array, scraps: Array) -> bool | None:
    """A collector may have multiplied every count by the rate, as nfcapd does.

    Otherwise most hosts send and get TCP data only in scraps: a packet or two, with no handshake
    and no reply. Hosts are counted, so that a flood or a sweep of scraps decides nothing.
    """
    if records >= _MIN_FLOWS and factor >= _MIN_RATE:
        return True
    if hosts.round().min() < _MIN_HOSTS:
        return None
    return bool(np.min(scraps / hosts).round(6) > 0.5)

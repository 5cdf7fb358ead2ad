"""Detect logs of sampled packets, which lose most replies and so cannot be scanned."""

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

# One endpoint of a flow.
ENDPOINT = np.dtype(
    [("host", "i8"), ("origin", "u4"), ("side", "u1"), ("is_stray", "?")], align=True
)

_SIDES = ("src", "dst")
_DATA_PACKET_BYTES = 100
_MIN_HOSTS, _MIN_FLOWS = 10, 20
_MIN_RATE = 16  # A smaller common factor could come from retries or a mirror port.


def refuse(report: InputReport) -> None:
    report.withdraw(SAMPLED, report.used)
    report.fail(ADVICE)


def indicates_sampling(rate: str) -> bool:
    """Whether a rate means sampling: 1000, "1:1000", 0.001 and "true" do, but 1 and 0 do not."""
    number = re.search(r"(\d+(?:[.,]\d+)?)\D*$", rate[-40:])
    return float(number[1].replace(",", ".")) not in (0, 1) if number else rate.lower() == "true"


def carries_data(records: Records) -> Array:
    flows = records.flows
    is_large = flows["src_bytes"] > _DATA_PACKET_BYTES * flows["src_packets"]
    is_large |= flows["dst_bytes"] > _DATA_PACKET_BYTES * flows["dst_packets"]
    return np.asarray((flows["protocol"] == TCP) & is_large)


@dataclass(frozen=True)
class Counts:
    """For each log, the number of paired records and the GCD of their packet counts."""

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


def data_endpoints(records: Records) -> Array:
    """Return both endpoints of each paired record that carries TCP data."""
    records = records.filter(carries_data(records))
    flows, flags = records.flows, records.metadata["src_flags"]
    is_few = (flows["src_packets"] <= 2) | (flows["src_bytes"] % flows["src_packets"] == 0)
    ends = np.empty((len(_SIDES), len(flows)), ENDPOINT)
    ends["host"], ends["side"] = [host_hashes(flows, side) for side in _SIDES], [[0], [1]]
    ends["origin"] = records.metadata["origin"]
    ends["is_stray"] = is_few & ~has_reply(flows) & ((flags < 0) | (flags & SYN == 0))
    return ends.ravel()


def host_totals(ends: Array, logs: int) -> Array:
    """Count the hosts, and sum their shares of stray records, for each log and side.

    The last entry covers all logs together. Totals for disjoint sets of hosts can be added.
    """
    totals = np.zeros((2, (logs + 1) * len(_SIDES)))
    for origins in (ends["origin"].astype(np.int64), logs):
        cells = len(_SIDES) * origins + ends["side"].astype(np.int64)
        hosts = np.unique(combine_hashes(ends["host"], cells), return_inverse=True)[1]
        weights = 1 / np.bincount(hosts)[hosts]
        totals += [
            np.bincount(cells, w, totals.shape[1]) for w in (weights, weights * ends["is_stray"])
        ]
    return totals.reshape(2, logs + 1, len(_SIDES)).swapaxes(0, 1)


def sampled_origins(suspects: Collection[int], counts: Counts, totals: Array) -> list[int]:
    """Return the suspect logs that are sampled without saying so.

    A log that is too short to judge gets the verdict on all the logs together.
    """
    overall = _is_sampled(counts.records.sum(), np.gcd.reduce(counts.factors), *totals[-1])
    verdicts = {n: _is_sampled(counts.records[n], counts.factors[n], *totals[n]) for n in suspects}
    return [origin for origin, own in verdicts.items() if (overall if own is None else own)]


def _is_sampled(records: int, factor: int, hosts: Array, strays: Array) -> bool | None:
    """Judge whether a log is sampled, or return None if it has too few hosts.

    A collector may have multiplied every count by the rate, as nfcapd does. Otherwise, most hosts
    send and receive TCP data only in stray records: a packet or two, with no handshake or reply.
    Counting hosts, not records, stops a flood or sweep of such records from deciding the result.
    """
    if records >= _MIN_FLOWS and factor >= _MIN_RATE:
        return True
    if hosts.round().min() < _MIN_HOSTS:
        return None
    return bool(np.min(strays / hosts).round(6) > 0.5)

"""Find the rate at which a log's packets were sampled, and scale its counts up by it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, Array, Flows, has_reply, is_sampled
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.protocols import SYN, TCP
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records

SAMPLED = "sampled traffic"
ADVICE = (
    "its packets seem to be sampled, but it does not say how. Give the rate with --sampling N, "
    "for one packet in N, or --sampling 1 if it is not sampled"
)
BLIND_SPOT = "sampling shows only large floods and reflection, and hides scans, sweeps and guessing"

# One endpoint of a flow. A stray record has a packet or two, with no handshake or reply.
ENDPOINT = np.dtype(
    [("host", "i8"), ("origin", "u4"), ("side", "u1"), ("is_stray", "?")], align=True
)

_GROUPS = re.compile(r"([1-9]\d*)[,.' ](?=\d{3}\b)")  # As in 1,000.
_SIDES = ("src", "dst")
_DATA_PACKET_BYTES = 100
_MIN_HOSTS, _MIN_FLOWS = 10, 20
_UNKNOWN_RATE, _MAX_RATE = -1, 2**31 - 1
_MIN_RATE = 16  # A smaller common factor could come from retries or a mirror port.


def refuse(report: InputReport) -> None:
    report.withdraw(SAMPLED, report.used)
    report.fail(ADVICE)


def read_rates(flows: Flows, rows: Rows, given: int | None) -> None:
    """Set the rates that the rows state, or else the user's. `scale_up` applies them later."""
    if not given and rows.columns.keys().isdisjoint(("sampling", "scaled_by")):
        return
    stated, scaled_by = rows.mapped("sampling", _rate), rows.mapped("scaled_by", _rate)
    rates = np.select([scaled_by > 1, stated > 1], [scaled_by, stated], given or 0)
    rows.lose(SAMPLED, (stated == _UNKNOWN_RATE) & (not given))
    flows["sampling"] = rates
    # Some collectors multiply the counts themselves, and still state the rate.
    is_multiple = (rates >= _MIN_RATE) & (flows["src_packets"] % rates.clip(1) == 0)
    _scale(flows, 1 / np.where(is_multiple | (scaled_by > 1), rates, 1))


def _rate(text: str) -> int:
    """Parse 1000, "1:1000" or 0.001. Zero means that none is stated."""
    if not (number := re.search(r"(\d+(?:[.,]\d+)?)\D*$", _GROUPS.sub(r"\1", text[-40:]))):
        return _UNKNOWN_RATE if text.lower() == "true" else 0
    rate = float(number[1].replace(",", "."))
    return min(round(1 / rate if 0 < rate < 1 else rate), _MAX_RATE)


def set_inferred_rates(records: Records, rates: Mapping[int, int]) -> None:
    """Mark the records of these logs as sampled, in place. Their counts are already multiplied."""
    for origin, rate in rates.items():
        is_own = (records.metadata["origin"] == origin) & (records.flows["sampling"] == 0)
        records.flows["sampling"][is_own] = rate
        _scale(records.flows, 1 / np.where(is_own, rate, 1))


def scale_up(flows: Flows) -> None:
    if is_sampled(flows).any():
        _scale(flows, flows["sampling"].clip(1))


def _scale(flows: Flows, factors: Array) -> None:
    for column in COUNT_COLUMNS:
        flows[column] = (flows[column] * factors).round(6)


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
        for total, shares in zip(totals, (weights, weights * ends["is_stray"]), strict=True):
            total += np.bincount(cells, shares, len(total))
    return totals.reshape(2, logs + 1, len(_SIDES)).swapaxes(0, 1)


def inferred_rates(
    suspects: Collection[int], counts: Counts, totals: Array
) -> dict[int, int | None]:
    """Return the suspects that are sampled without saying so, each with its rate or None.

    A log that is too short to judge gets the verdict on all the logs together.
    """
    common = int(np.gcd.reduce(counts.factors))
    overall = _is_sampled(counts.records.sum(), common, *totals[-1])
    rates = {}
    for n in (origin for origin in suspects if counts.records[origin]):
        own = _is_sampled(counts.records[n], counts.factors[n], *totals[n])
        if overall if own is None else own:
            factor = common if own is None else int(counts.factors[n])
            rates[n] = min(factor, _MAX_RATE) if factor >= _MIN_RATE else None
    return rates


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

"""Buffer the latest rows of followed logs for as long as more rows may belong to their flows."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import (
    NO_PORT,
    NO_TIME,
    SECOND_US,
    Array,
    Flows,
    copy_flows,
    ends_us,
    is_icmp,
)
from nadscan.core.hashes import connection_hashes
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.biflow import sampling
from nadscan.inputs.logs.biflow.duplicates import drop_duplicates
from nadscan.inputs.logs.biflow.exporters import ExporterConventions
from nadscan.inputs.logs.biflow.finalise import finalise_flows
from nadscan.inputs.logs.biflow.pairing import pair_records
from nadscan.inputs.logs.biflow.visibility import ReplyVisibility
from nadscan.inputs.logs.records import LogBatch, Records, blank_records, concat_records
from nadscan.inputs.logs.statistics import LogStatistics
from nadscan.inputs.logs.time_rules import infer_date_order, time_rules
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.zeek_uids import Uids, uid_part

_MAX_HELD = 300_000
_ROWS_TO_JUDGE_SAMPLING = 10_000
_CONTINUED_WITHIN_US = 120 * SECOND_US  # Time for an exporter to write a flow's next record.


class LogBuffer:
    def __init__(self, reports: list[InputReport], options: ReadOptions, uids: Uids) -> None:
        self._reports, self._uids = reports, uids
        self._options = [options] * len(reports)
        self._conventions = ExporterConventions()
        self._records = blank_records(0)
        self._first_rows = [blank_records(0)] * len(reports)
        self._rates: dict[int, int | None] = {}  # Inferred sampling rates, by log.
        self._refused: set[int] = set()  # Their reports say why.

    def add(self, origin: int, batches: list[LogBatch]) -> Array:
        """Buffer the rows, and return their end times in the order of the log."""
        report, options = self._reports[origin], self._options[origin]
        if origin in self._refused:
            return np.empty(0, np.int64)
        stats = sum(map(LogStatistics.of, batches), LogStatistics())
        # The 13th of one month determines how to read the 1st of the next.
        options = replace(options, date_order=options.date_order or infer_date_order(stats))
        self._options[origin] = options
        (rule,) = time_rules([(report, stats)], options)
        if not rule:
            self._refused.add(origin)
            return np.empty(0, np.int64)
        timed = [rule.apply(batch, report) for batch in batches]
        for batch in timed:
            batch.records.metadata["origin"] = origin
        self._uids.add(uid_part(timed))
        records = concat_records([batch.records for batch in timed])
        self._conventions |= stats.conventions
        records = records.filter((records.flows["start_us"] != NO_TIME) & report.has_clock)
        if stats.may_be_sampled and not self._rates.get(origin):
            self._rates |= self._infer_rate(origin, records)
        if self._rates.get(origin):
            report.blind_spots.add(sampling.BLIND_SPOT)
        elif origin in self._rates:
            sampling.refuse(report)
            self._refused.add(origin)
            self._records = self._records.filter(self._records.metadata["origin"] != origin)
            return np.empty(0, np.int64)
        self._records = concat_records([self._records, records])
        return ends_us(records.flows)

    def _infer_rate(self, origin: int, records: Records) -> dict[int, int | None]:
        """Judge by the log's first rows. A later section that looks sampled may be an attack."""
        if len(self._first_rows[origin]) >= _ROWS_TO_JUDGE_SAMPLING:
            return {}
        unstated = records.filter(records.flows["sampling"] == 0)
        first = concat_records([self._first_rows[origin], unstated])
        self._first_rows[origin] = first.take(np.arange(min(len(first), _ROWS_TO_JUDGE_SAMPLING)))
        paired, logs = pair_records(first), len(self._reports)
        totals = sampling.host_totals(sampling.data_endpoints(paired), logs)
        return sampling.inferred_rates([origin], sampling.Counts.of(paired, logs), totals)

    def take_flows(self, cut_us: int, clock_us: int, beyond_us: int) -> tuple[Flows, Flows]:
        """Return the complete flows that began before `cut_us`, and the others as they stand."""
        records = drop_duplicates(self._records, np.empty(0, np.int64), self._reports)
        copy = concat_records([records])
        self._conventions.apply(copy)
        sampling.set_inferred_rates(copy, {n: rate for n, rate in self._rates.items() if rate})
        paired = pair_records(copy)
        until_us = ends_us(paired.flows)  # The records have an end even if the duration is unknown.
        flows = finalise_flows(paired, ReplyVisibility.of(paired))

        starts_us = flows["start_us"]
        is_open = (starts_us >= cut_us) | (until_us + _CONTINUED_WITHIN_US >= clock_us)
        is_open &= starts_us <= beyond_us
        if len(records) > _MAX_HELD:
            is_open &= starts_us > np.sort(records.flows["start_us"])[-_MAX_HELD]
        # From a conversation's first open flow on, all of its flows stay open and its rows held.
        hashes = np.append(_conversation_hashes(flows), _conversation_hashes(records.flows))
        known, ids = np.unique(hashes, return_inverse=True)
        flow_ids, record_ids = np.split(ids, [len(flows)])
        open_from_us = np.full(len(known), np.iinfo(np.int64).max)
        np.minimum.at(open_from_us, flow_ids[is_open], starts_us[is_open])
        record_starts_us = records.flows["start_us"]
        is_held = (open_from_us[record_ids] <= record_starts_us) & (record_starts_us <= beyond_us)
        is_open = (open_from_us[flow_ids] <= starts_us) & (starts_us <= beyond_us)
        self._records = records.filter(is_held)
        return flows.compress(~is_open), flows.compress(is_open)


def _conversation_hashes(flows: Flows) -> Array:
    """Exporters differ in the ports that they give ICMP, so its rows pair by hosts alone."""
    keys = copy_flows(flows)
    keys["src_port"][is_icmp(flows)] = keys["dst_port"][is_icmp(flows)] = NO_PORT
    return connection_hashes(keys)

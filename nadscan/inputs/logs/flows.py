"""All of a run's logs, made into flows and put in one order with those of its captures."""

from collections.abc import Sequence

from nadscan.inputs.logs import sampling
from nadscan.inputs.logs.assemble import assemble
from nadscan.inputs.logs.described import flows_of_described
from nadscan.inputs.logs.log import Log
from nadscan.inputs.logs.settling import deal_by_pair, rules_of
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.ordering import Unordered
from nadscan.inputs.report import Accounts
from nadscan.inputs.uids import Uids
from nadscan.table import Table
from nadscan.timeline import Timeline
from nadscan.work.bins import Run, bin_count
from nadscan.work.workers import Workers


def timeline_of_logs(
    logs: Sequence[Log], captured: Unordered, options: ReadOptions, workers: Workers
) -> tuple[Timeline, Table | None, Uids]:
    """Also the flows' own features, if all of them came with any, and their uids."""
    ruled, accounts, uids = list(rules_of(logs, options)), Accounts(), Uids()
    rows = sum(rows for log, _ in ruled for _, rows in log.plain)
    described = [rule.applied(kept, accounts) for log, rule in ruled for kept in log.with_features]
    parts, features = flows_of_described(described)
    of_captures, sampled, runs = list(captured.parts), list[int](), list[Run]()
    with workers.passing_shelf() as by_time:
        with workers.passing_shelf() as by_pair:
            for flows in parts:
                captured.add(flows, by_time)
            dealt = deal_by_pair(ruled, bin_count(rows), workers, by_pair, accounts, uids)
            time_bins = captured.bins(by_time, [one.sampled_us for one in dealt], rows)
            if dealt:
                runs, own, sampled = assemble(dealt, logs, of_captures, time_bins, workers)
                accounts.absorb(own)
            del dealt, of_captures  # Which makes room for the timeline.
        timeline = captured.timeline(time_bins, workers, runs)
    for origin, account in accounts.items():
        logs[origin].report.absorb(account)
    for origin in sampled:
        sampling.refuse(logs[origin].report)
    return timeline, features if features and len(features) == len(timeline) else None, uids

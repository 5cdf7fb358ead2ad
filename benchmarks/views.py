"""Scan each real recording as other sensors, shorter files and daily runs would have shown it.

A view must add no false incident of medium or more. An attack should survive the views that still
show it.
"""

import argparse
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from recordings import Recording, matches, outline, recordings

from nadscan.core.flow import MESSAGE_COLUMNS, SECOND_US, State, concat_flows, copy_flows
from nadscan.incidents.severity import Severity
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.datasets.download import data_folder
from nadscan.pipeline.batch import scan_inputs
from nadscan.pipeline.settings import load_config
from nadscan.pipeline.state.file import StateFile

TRUTHS = ("traffic/truth", "wild/truth", "wild/train-truth", "networks/train-truth")
TRUTHS += ("compromise/truth", "compromise/train-truth", "intrusions/harmless-truth")
CHANNELS = ("command-and-control", "exfiltration")
OFFICE = "traffic/train/m57_office_2009.conn.log.gz"


def with_values(flows, **values):
    flows = copy_flows(flows)
    for column, value in values.items():
        flows[column] = value
    return [[flows]]


def as_an_exporters_log(flows):
    """It has times to the second, and neither states nor what only a capture shows."""
    starts_us = flows["start_us"] // SECOND_US * SECOND_US
    times = {"start_us": starts_us, "duration_s": flows["duration_s"].round()}
    return with_values(flows, state=State.UNKNOWN, requests=0, steady_requests=0, **times)


def without_names(flows):
    return with_values(flows, name=0, is_resolved=False, **dict.fromkeys(MESSAGE_COLUMNS, 0))


def without_replies(flows):
    sent = flows.compress(flows["src_packets"] != 0)
    return with_values(sent, state=State.UNKNOWN, dst_packets=np.nan, dst_bytes=np.nan)


def quartiles_us(flows):
    return flows["start_us"][np.arange(1, 4) * len(flows) // 4]


def cropped(flows):
    """Take five minutes from a quarter, half and three quarters of the way through."""
    times_us, starts_us = flows["start_us"], quartiles_us(flows)
    return [[flows[slice(*times_us.searchsorted([at, at + 300 * SECOND_US]))]] for at in starts_us]


def in_runs(flows):
    return [np.split(flows, flows["start_us"].searchsorted(quartiles_us(flows)))]


def in_an_office(flows):
    """Add another network's traffic at the same time, under addresses of its own."""
    office = copy_flows(Recording(data_folder() / OFFICE, {}).loaded.flows)
    office["start_us"] += int(np.median(flows["start_us"]) - np.median(office["start_us"]))
    for side in ("src", "dst"):
        office[f"{side}_low"] ^= 0x4D00
    return [[concat_flows([flows, office])]]


# Each gives some independent scans, and each of those is a list of runs that share a state.
VIEWS = {
    "As recorded": lambda flows: [[flows]],
    "As an exporter's log": as_an_exporters_log,
    "Without names": without_names,
    "Without durations": partial(with_values, duration_s=np.nan),
    "Without replies": without_replies,
    "Cropped to five minutes": cropped,
    "In four runs with a state": in_runs,
    "Mixed into an office": in_an_office,
}


def incidents_of(runs, recording, model):
    config, latest = replace(load_config({"model": model}), site=recording.site), {}
    with tempfile.TemporaryDirectory() as folder:
        for flows in filter(len, runs):
            inputs = LoadedInputs(Timeline.of(sort_flows(flows)), [], names=recording.loaded.names)
            with StateFile(Path(folder, "state")) as state:
                result = scan_inputs(
                    inputs, replace(config, state=state if runs[1:] else None), lambda count: None
                )
                state.commit()
            latest |= {one.id: one for one in result.incidents}
    return list(latest.values())


def judge(model, recording):
    counts, lines = {view: Counter() for view in VIEWS}, []
    for view, make in VIEWS.items():
        scans = make(recording.loaded.flows)
        found = [one for runs in scans for one in incidents_of(runs, recording, model)]
        for choices in recording.expected:
            counts[view].update(attacks=1, found=any(matches(choices, *outline(i)) for i in found))
        for one in found if recording.is_judged_whole else ():
            is_channel = one.class_name in CHANNELS and recording.is_infected(outline(one)[1])
            if not (is_channel or recording.allows(*outline(one))):
                kind = (
                    "leads" if one.is_lead else "low" if one.severity is Severity.LOW else "false"
                )
                counts[view][kind] += 1
                if kind != "leads":
                    what = f"{one.severity} {one.class_name} from {outline(one)[1][0]}"
                    lines.append(f"{view}: {recording.name}: {what}: {one.evidence}")
    return counts, lines


def main(model):
    warnings.simplefilter("ignore")
    totals = {view: Counter() for view in VIEWS}
    chosen = list(recordings(*(data_folder() / f"{name}.tsv" for name in TRUTHS)))
    with ProcessPoolExecutor() as pool:
        for counts, lines in pool.map(partial(judge, model), chosen):
            totals = {view: totals[view] + counts[view] for view in VIEWS}
            print(*lines, sep="\n", end="\n" * bool(lines), flush=True)
    print(f"\n| {len(chosen)} recordings | Found | False, medium or more | False, low | Leads |")
    print("|---" * 5 + "|")
    for view, counts in totals.items():
        others = " | ".join(str(counts[kind]) for kind in ("false", "low", "leads"))
        print(f"| {view} | {counts['found']} of {counts['attacks']} | {others} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="traffic")
    main(**vars(parser.parse_args()))

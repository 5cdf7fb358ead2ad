"""Train a `hybrid` site model on the first half of each log, and scan the second half.

Prints the harmless flows flagged against the budget, and which planted uploads were anomalies.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from nadscan.core.flow import Label, State, concat_flows
from nadscan.core.protocols import TCP
from nadscan.inputs.loader import read_sources
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import find_sources
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.datasets.examples import Request
from nadscan.learning.names import DEFAULT_SITE_FALSE_ALARMS, Algorithm
from nadscan.learning.train_traffic import train_traffic
from nadscan.outputs.flows import flow_table, write_csv
from nadscan.pipeline.batch import find_incidents

SCENES = 100  # Fewer than the default, to save time. The novelty detector does not use them.
UPLOADS_MB, NEW_PORT = (2, 20, 200), 4444


def trained_on(flows):
    with tempfile.NamedTemporaryFile() as file:
        write_csv([flow_table(flows)], file)
        file.flush()
        request = Request([file.name], True, scenes=SCENES)
        return train_traffic(request, Algorithm.HYBRID, DEFAULT_SITE_FALSE_ALARMS)


def upload_is_found(model, flows, size_mb):
    upload = flows[len(flows) // 2 :][:1].copy()
    planted = {"protocol": TCP, "state": State.SF, "dst_port": NEW_PORT, "duration_s": 60}
    planted |= {"src_bytes": size_mb * 1e6, "src_packets": size_mb * 720}
    planted |= {"dst_bytes": 2000, "dst_packets": size_mb * 300}
    for column, value in planted.items():
        upload[column] = value
    timeline = Timeline.of(sort_flows(concat_flows([flows, upload])))
    incidents = find_incidents(timeline, model).incidents
    anomalies = (incident.activity for incident in incidents if incident.class_name == "anomaly")
    return any(NEW_PORT in activity.tallies["ports"].values for activity in anomalies)


def main(paths):
    for path in paths:
        flows = read_sources(find_sources([path]), ReadOptions()).timed().flows
        first, rest = np.array_split(flows.compress(flows["label"] <= Label.HARMLESS), 2)
        model = trained_on(first)
        incidents = find_incidents(Timeline.of(rest), model).incidents
        flagged = sum(incident.activity.count("flows") for incident in incidents)
        times = flagged / len(rest) / DEFAULT_SITE_FALSE_ALARMS
        found = [size_mb for size_mb in UPLOADS_MB if upload_is_found(model, rest, size_mb)]
        print(Path(path).name, flush=True)
        print(
            f"  {flagged} of {len(rest):,} flagged, {times:.1f} times the budget; MB found: {found}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="log")
    main(**vars(parser.parse_args()))

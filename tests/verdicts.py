"""Build incidents from made-up verdicts: each flow's `label` replaces the model's prediction."""

import numpy as np

from nadscan.core.flow import concat_flows
from nadscan.core.table import Table
from nadscan.detectors.base import Context, FlowBatch
from nadscan.incidents.findings import NO_SITE
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.simulate import episode
from nadscan.model.file import LoadedModel
from nadscan.model.model import Fit, Model
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.steps import Pipeline
from tests.helpers import make_flows, small_partitions

CLASSES = (*episode.CLASSES, "something-new", "anomaly", "ddos")
PORT_SCAN, HOST_SWEEP, FLOOD, REFLECTION, GUESSING, OTHER, ANOMALY, DDOS = range(1, len(CLASSES))


class ByLabel:
    def classify(self, columns):
        return columns[0].astype(int), np.full(columns.shape[1], 0.9)


MODEL = Model("made-up", "by-label", "behaviour", CLASSES, (Fit(("label",), ByLabel()),), {})


def outcome_of(*batches, site=NO_SITE, chunk_flows=10**6):
    pipeline = Pipeline(ScanResult(LoadedModel("made-up", MODEL, b"")), Context(site))
    with small_partitions(chunk_flows):
        for chunk in Timeline.of(sort_flows(concat_flows(batches))).chunks:
            flows = chunk.flows.read()
            batch = FlowBatch.of(
                MODEL, flows, Table({"label": flows["label"]}), chunk, np.arange(len(flows))
            )
            pipeline.add([one.observe(batch, pipeline.context) for one in pipeline.detectors])
        return pipeline.finish()


def incidents_of(*batches, **options):
    return outcome_of(*batches, **options).incidents


def scan(start_s, ports=50, pace_s=0.01, **fields):
    numbers = np.arange(ports)
    return make_flows(start_s + numbers * pace_s, dst_port=numbers + 1, label=PORT_SCAN, **fields)

"""Read the ZYELL-NCTU NetTraffic files, which list firewall sessions with their own counters."""

import re
from dataclasses import replace

import numpy as np

from nadscan.core.dataset_columns import NCTU_COUNTERS
from nadscan.core.table import LABEL, Table
from nadscan.inputs.logs.dialects import corrections, generic
from nadscan.inputs.logs.fields.rows import Rows


def _features(rows: Rows) -> Table:
    counters = {name: rows.counts(name).astype(np.float32) for name in NCTU_COUNTERS}
    labels = rows.categories(LABEL, lambda label: re.sub(r"[\s_]+", "-", label.lower()))
    return Table({**counters, "app": rows.categories("app", str.lower), LABEL: labels})


DIALECT = replace(
    generic.DIALECT,
    name="NCTU log",
    signature=NCTU_COUNTERS,
    own_names=" ".join((*NCTU_COUNTERS, "app", generic.DIALECT.own_names)),
    finish=lambda records, rows: corrections.correct_icmp_ports(records.flows),
    features=_features,
)

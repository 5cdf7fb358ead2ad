"""The ZYELL-NCTU NetTraffic files: firewall sessions, with counters of their own."""

import re
from dataclasses import replace

import numpy as np

from nadscan.columns.nctu import COUNTERS
from nadscan.inputs.logs import corrections
from nadscan.inputs.logs.dialects import generic
from nadscan.inputs.logs.rows import Rows
from nadscan.table import LABEL, Table


def _features(rows: Rows) -> Table:
    counters = {name: rows.counts(name).astype(np.float32) for name in COUNTERS}
    labels = rows.words(LABEL, lambda label: re.sub(r"[\s_]+", "-", label.lower()))
    return Table({**counters, "app": rows.words("app", str.lower), LABEL: labels})


DIALECT = replace(
    generic.DIALECT,
    name="NCTU log",
    marks=COUNTERS,
    columns={**generic.DIALECT.columns, **{name: (name,) for name in (*COUNTERS, "app")}},
    finish=lambda records, rows: corrections.settle_icmp(records.flows),
    features=_features,
)

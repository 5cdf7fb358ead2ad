"""Load labelled files in the layout of ZYELL-NCTU NetTraffic-1.0, which users must supply."""

import numpy as np

from nadscan.core.dataset_columns import NCTU_COMPUTED_NAMES, NCTU_SESSION
from nadscan.core.errors import InputError
from nadscan.core.table import LABEL, concat_tables
from nadscan.features.schemas import SCHEMAS
from nadscan.learning.datasets.examples import (
    Examples,
    Request,
    classes_of,
    flow_fingerprints,
    read_whole,
)
from nadscan.learning.names import Dataset

_LEARNT_SHARE = 0.8


def load(request: Request) -> Examples:
    loaded, sources = read_whole(request, request.paths)
    if loaded.features is None or loaded.feature_rows:
        other = next(r.name for r in loaded.reports if r.used and "NCTU" not in str(r.kind))
        raise InputError(
            f"{other}: not in the NCTU layout, which has the columns "
            f"time, src, dst, {', '.join((*NCTU_SESSION, *NCTU_COMPUTED_NAMES))} and {LABEL}"
        )
    classes, targets = classes_of(loaded.features.category(LABEL), lambda label: label)
    schema = request.schema or "nctu"
    table = concat_tables([table for _, table in SCHEMAS[schema].tables(loaded.timeline)])

    # Rows of one attack are near copies of each other, so a random split would leak.
    times_us = loaded.flows["start_us"].copy()
    first_held_out = int(np.searchsorted(times_us, times_us[int(_LEARNT_SHARE * len(times_us))]))
    shared = (*NCTU_SESSION, "to_broadcast")
    return Examples(
        dataset=Dataset.NCTU,
        schema=schema,
        table=table | loaded.features,
        # The second fit is for captures and other logs, whose counters nadscan has to compute.
        column_sets=((*shared, *NCTU_COMPUTED_NAMES), (*shared, *NCTU_COMPUTED_NAMES.values())),
        classes=classes,
        targets=targets,
        attack_types=loaded.features.category(LABEL),
        fingerprints=flow_fingerprints(loaded.flows),
        sources=sources,
        first_held_out=first_held_out,
        held_out="the last fifth by time",
        times_us=times_us,
        card={"learnt_span_us": times_us[[0, first_held_out - 1]].tolist()},
    )

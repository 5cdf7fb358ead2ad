"""Lay out a model's predictions as tables, for `--predictions`."""

import re
from collections.abc import Iterator
from pathlib import PurePath

import pyarrow as pa

from nadscan.pipeline.predictions import predictions
from nadscan.pipeline.result import ScanResult

_UNSAFE = re.compile(r"^-|[^\w.-]")  # No cell may need quotes, or be taken for a formula.


def prediction_tables(result: ScanResult) -> Iterator[pa.Table]:
    assert result.model
    model, inputs = result.model.model, result.inputs
    names = [_UNSAFE.sub("_", name) for name in model.classes]
    titles = ["row", "class", "score", *(f"probability_{name}" for name in names)]
    for one in predictions(model, inputs, result.selection):
        numbers = (column.astype("f4") for column in (one.scores, *one.probabilities.T))
        table = pa.table([one.rows, pa.array(names).take(one.classes), *numbers], titles)
        if len(inputs.feature_rows) + bool(inputs.timeline) > 1:  # Each file counts its own rows.
            name = _UNSAFE.sub("_", PurePath(one.file).name)
            table = table.append_column("file", pa.repeat(name, len(table)))
        yield table

"""Give each row or flow of an input the model's class, and a probability for every class."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.selection import Selection
from nadscan.inputs.loaded import LoadedInputs
from nadscan.model.model import Model


class Predictions(NamedTuple):
    file: str  # Empty for flows, which are numbered in order of time across all files.
    rows: Array  # Counted from 1.
    classes: Array  # Indices into the model's classes.
    scores: Array
    probabilities: Array  # A column for each of the model's classes.


def predictions(model: Model, inputs: LoadedInputs, selection: Selection) -> Iterator[Predictions]:
    def of(file: str, numbers: Array, table: Table) -> Predictions:
        fit = model.fit_for(table)
        probabilities = fit.probabilities(table, len(model.classes))
        return Predictions(file, numbers, *fit.classify(table), probabilities)

    for rows in inputs.feature_rows:
        yield of(rows.report.name, rows.numbers, rows.table)
    first = 0
    for flows, table in SCHEMAS[model.schema].tables(inputs.timeline):
        if inputs.features:
            table |= inputs.features[first : first + len(flows)]
        chosen = np.flatnonzero(selection.matches(flows))
        yield of("", first + chosen + 1, table[chosen])
        first += len(flows)

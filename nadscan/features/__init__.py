"""Compute the features that a model reads from flows."""

from enum import StrEnum


class SchemaName(StrEnum):
    FLOW = "flow"
    KDD = "kdd"
    NCTU = "nctu"
    BEHAVIOUR = "behaviour"

"""Flows, turned into the numbers that a model reads."""

from enum import StrEnum


class SchemaName(StrEnum):
    FLOW = "flow"
    KDD = "kdd"
    NCTU = "nctu"
    BEHAVIOUR = "behaviour"

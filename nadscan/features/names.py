"""The forms in which flows can be exported. Apart from the schemas, so that --help is quick."""

from enum import StrEnum


class SchemaName(StrEnum):
    FLOW = "flow"
    KDD = "kdd"
    NCTU = "nctu"
    BEHAVIOUR = "behaviour"

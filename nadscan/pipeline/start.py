"""Set up a scan's detectors, and the evidence from which it goes on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nadscan.detectors import detectors_for, indicators
from nadscan.detectors.base import Detector
from nadscan.incidents.findings import Site
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.timeline import CHUNK_FLOWS
from nadscan.model.model import Model
from nadscan.pipeline.contacts import as_flows
from nadscan.pipeline.state.evidence import Evidence

if TYPE_CHECKING:
    from nadscan.inputs.indicators.matching import IndicatorList
    from nadscan.pipeline.state.file import StateFile


def detectors_of(
    model: Model, lists: Sequence["IndicatorList"], inputs: LoadedInputs
) -> list[Detector[Any]]:
    return [*detectors_for(model), *([indicators.Indicators(lists, inputs)] if lists else [])]


def listed_contacts(state: "StateFile", detectors: Sequence[Detector[Any]], site: Site) -> Evidence:
    """Match the contacts that the state file remembers against the lists, if there are any."""
    if not isinstance(matcher := detectors[-1], indicators.Indicators):
        return Evidence()
    rows = state.contacts.rows
    parts = map(as_flows, np.array_split(rows, len(rows) // CHUNK_FLOWS + 1))
    return Evidence.of(indicators.KINDS, matcher.in_remembered(parts, site))

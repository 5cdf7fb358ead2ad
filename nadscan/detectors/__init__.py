"""List the detectors, and choose those that run with a model."""

from typing import Any

from nadscan.detectors.base import Detector
from nadscan.detectors.classifier.classes import KNOWN_CLASSES
from nadscan.detectors.classifier.detector import FlowClassifier
from nadscan.model.model import Model

# These run beside any model of the `traffic` data set. The papers' models run alone.
TRAFFIC_DETECTORS: list[Detector[Any]] = []


def detectors_for(model: Model) -> list[Detector[Any]]:
    return [FlowClassifier(model), *(TRAFFIC_DETECTORS if model.dataset == "traffic" else ())]


def class_names(model: Model) -> list[str]:
    """Return the classes that a scan with this model can report."""
    return list(dict.fromkeys(kind.name for d in detectors_for(model) for kind in d.classes))


def all_class_names() -> list[str]:
    """Return the classes of every bundled model and every detector."""
    return [*KNOWN_CLASSES, *(kind.name for d in TRAFFIC_DETECTORS for kind in d.classes)]

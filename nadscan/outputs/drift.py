"""What a person should know about how an input suits a model."""

from collections.abc import Iterator, Mapping
from typing import Any

from nadscan.words import some_of

_MOST_NAMED = 4


def drift_notes(figures: Mapping[str, Any], unit: str) -> Iterator[tuple[str, str]]:
    """Each note's label and text, from `Drift.figures`."""
    if lacking := figures["lacking_features"]:
        yield "Lacking", f"{some_of(lacking, _MOST_NAMED)}, so the model's second fit was used"
    if assumed := figures["assumed_features"]:
        yield "Assumed", f"normal values for the unknown {some_of(assumed, _MOST_NAMED)}"
    if figures["far_outside_training"]:
        yield "Caution", far_outside(figures, unit)


def far_outside(figures: Mapping[str, Any], unit: str) -> str:
    return (
        f"{figures['unfamiliar_share']:.0%} of the {unit}s lie far outside what this model learnt "
        "from, so its verdicts are unreliable"
    )

"""What labelled logs say of their rows, as the codes of `flow.Label`."""

import re
from collections.abc import Sequence

import numpy as np

from nadscan.core.flow import Array, Label
from nadscan.inputs.accounting import MAX_ATTACK_LABELS

_PLACEHOLDERS = ("", "no-label", "needmanuallabel")  # The last two are CICFlowMeter's.
_HARMLESS = re.compile(r"(from-)?(benign|normal|harmless)(-|$)")
# A number could mean either.
_UNSURE = re.compile(r"\d|((from|to)-)?(background|unknown|unlabell?ed)|to-normal")
_MAX_NAME = 40


def label_code(text: str, attacks: list[str]) -> int:
    """Within one log, whose list of attacks grows as they turn up."""
    name = "-".join(re.findall(r"[^\W_]+", text.lower().removeprefix("flow=")))[:_MAX_NAME]
    if name in _PLACEHOLDERS:
        return Label.NONE
    if _HARMLESS.match(name):
        return Label.HARMLESS
    if name not in attacks:
        if _UNSURE.match(name) or len(attacks) == MAX_ATTACK_LABELS:
            return Label.UNSURE
        attacks.append(name)
    return Label.FIRST_ATTACK + attacks.index(name)


def label_codes(own: Sequence[str], of_run: Sequence[str]) -> Array:
    """By a labelled log's own codes: one code for an attack in every log, and no row without."""
    attacks = (
        Label.FIRST_ATTACK + of_run.index(name) if name in of_run else Label.UNSURE for name in own
    )
    return np.array([Label.UNSURE, Label.HARMLESS, Label.UNSURE, *attacks])

"""Convert the labels in a labelled log to the codes of `flow.Label`."""

import re
from collections.abc import Sequence

import numpy as np

from nadscan.core.flow import Array, Label
from nadscan.inputs.accounting import MAX_ATTACK_LABELS

_PLACEHOLDERS = ("", "no-label", "needmanuallabel")  # The last two are CICFlowMeter's.
_HARMLESS = re.compile(r"(from-)?(benign|normal|harmless)(-|$)")
# A numeric label could mean either harmless or an attack.
_UNSURE = re.compile(r"\d|((from|to)-)?(background|unknown|unlabell?ed)|to-normal")
_MAX_NAME = 40


def label_code(text: str, attacks: list[str]) -> int:
    """Return a label's code within one log. A new attack is appended to `attacks`."""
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


def label_codes(own: Sequence[str], shared: Sequence[str]) -> Array:
    """Map a labelled log's codes to those that all logs share. Unlabelled rows become UNSURE."""
    codes = {name: Label.FIRST_ATTACK + index for index, name in enumerate(shared)}
    attacks = (codes.get(name, Label.UNSURE) for name in own)
    return np.array([Label.UNSURE, Label.HARMLESS, Label.UNSURE, *attacks])

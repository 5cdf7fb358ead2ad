"""What labelled logs say of their rows, as the codes of `flow.Label`."""

import re
from collections.abc import Sequence

import numpy as np

from nadscan.flow import Label
from nadscan.inputs.logs.batch import Log
from nadscan.inputs.report import MOST_ATTACK_LABELS, attack_labels

_PLACEHOLDERS = ("", "no-label", "needmanuallabel")  # The last two are CICFlowMeter's.
_HARMLESS = re.compile(r"(from-)?(benign|normal|harmless)(-|$)")
# A number could mean either.
_UNSURE = re.compile(r"\d|((from|to)-)?(background|unknown|unlabell?ed)|to-normal")
_LONGEST_NAME = 40


def label_code(text: str, attacks: list[str]) -> int:
    """Within one log, whose list of attacks grows as they turn up."""
    name = "-".join(re.findall(r"[^\W_]+", text.lower().removeprefix("flow=")))[:_LONGEST_NAME]
    if name in _PLACEHOLDERS:
        return Label.NONE
    if _HARMLESS.match(name):
        return Label.HARMLESS
    if name not in attacks:
        if _UNSURE.match(name) or len(attacks) == MOST_ATTACK_LABELS:
            return Label.UNSURE
        attacks.append(name)
    return Label.FIRST_ATTACK + attacks.index(name)


def settle_labels(logs: Sequence[Log]) -> None:
    """In place: one code for an attack in every log, and in a labelled log no row without one."""
    names = attack_labels(report for report, _ in logs)
    for report, batches in logs:
        columns = [batch.records.flows["label"] for batch in batches]
        if any(column.any() for column in columns):
            attacks = (
                Label.FIRST_ATTACK + names.index(name) if name in names else Label.UNSURE
                for name in report.attack_labels
            )
            codes = np.array([Label.UNSURE, Label.HARMLESS, Label.UNSURE, *attacks])
            for column in columns:
                column[:] = codes[column]

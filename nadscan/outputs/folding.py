"""Routine incidents folded together, so that they do not bury the rest."""

from collections.abc import Sequence

from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
from nadscan.incidents.tally import Tally
from nadscan.incidents.zones import Direction

_MOST_UNFOLDED = 5
_LARGEST_SHOWN = 3


def folded(incidents: Sequence[Incident]) -> list[list[Incident]]:
    """Ranked incidents, each by itself or in a fold of one severity, class and direction."""
    kinds: dict[tuple[Severity, str, str, str], list[Incident]] = {}
    for one in incidents:
        kind = one.severity, one.class_name, one.activity.direction, one.source_role
        kinds.setdefault(kind, []).append(one)
    folds = [
        alike[_LARGEST_SHOWN * (severity is Severity.MEDIUM) :]
        for (severity, *_), alike in kinds.items()
        if severity <= Severity.MEDIUM and len(alike) > _MOST_UNFOLDED
    ]
    in_folds = {one.id for fold in folds for one in fold}
    singles = [[one] for one in incidents if one.id not in in_folds]
    return sorted(singles + folds, key=lambda fold: -fold[0].severity.rank)


def tally_of(fold: Sequence[Incident], name: str) -> Tally:
    tallies = [one.activity.tallies[name] for one in fold]
    # A lone incident may be a flood, whose millions of sources are sorted already.
    return Tally.across(tallies) if fold[1:] else tallies[0]


def fold_evidence(fold: Sequence[Incident]) -> str:
    direction = fold[0].activity.direction
    way = "" if direction is Direction.UNKNOWN else f"{direction} "
    return f"{len(fold):,} {way}incidents, which --top 0 lists; the largest: {fold[0].evidence}"

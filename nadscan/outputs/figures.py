"""A model's measured results, as lines of text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nadscan.words import printable


def shown(figure: float | None, form: str = "{:.3f}") -> str:
    return "-" if figure is None else form.format(figure)


def headline(results: Mapping[str, Any]) -> str:
    return (
        f"Accuracy {shown(results['accuracy'])}, precision {shown(results['precision'])}, "
        f"recall {shown(results['recall'])}, F1 {shown(results['f1'])}, "
        f"false alarms {shown(results['false_alarm_rate'], '{:.1%}')}"
    )


def class_lines(results: Mapping[str, Any]) -> Iterator[str]:
    rows = {**results["classes"], "Macro": {**results["macro"], "rows": results["rows"]}}
    return aligned(
        ["Class", "Precision", "Recall", "F1", "Rows"],
        *(
            [
                name,
                *(f"{row[one]:.3f}" for one in ("precision", "recall", "f1")),
                f"{row['rows']:,}",
            ]
            for name, row in rows.items()
        ),
    )


def aligned(*rows: Sequence[str]) -> Iterator[str]:
    """The first column to the left, and the others to the right."""
    cells = [list(map(printable, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *numbers in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, numbers, widths)]).rstrip()

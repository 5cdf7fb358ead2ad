"""What `evaluate` measured, for a person or as one JSON object."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nadscan.core.formatting import pluralise, printable
from nadscan.outputs.overview import drift_notes

Results = dict[str, Any]

_COMPARED = {
    "Accuracy": ("accuracy", "{:.3f}"),
    "Precision": ("precision", "{:.3f}"),
    "Recall": ("recall", "{:.3f}"),
    "F1": ("f1", "{:.3f}"),
    "False alarms": ("false_alarm_rate", "{:.1%}"),
    "Seen": ("seen_recall", "{:.3f}"),
    "Unseen": ("unseen_recall", "{:.3f}"),
    "Macro F1": ("macro_f1", "{:.3f}"),
    "Cost score": ("cost_score", "{:.3f}"),
    "Time": ("scoring_seconds", "{:.2f} s"),
}


def render_json(each: Sequence[Results]) -> str:
    return json.dumps(each[0] if len(each) == 1 else {"models": each}) + "\n"


def render_text(each: Sequence[Results]) -> str:
    lines = [*_heading(each), "", *(_details(each[0]) if len(each) == 1 else _comparison(each))]
    return "".join(printable(line) + "\n" for line in lines)


def _heading(each: Sequence[Results]) -> Iterator[str]:
    first = each[0]
    if len(each) == 1:
        yield f"Model      {first['model']} ({first['algorithm']}, {first['features']} features)"
    files = (
        first["files"][0] if len(first["files"]) == 1 else pluralise(len(first["files"]), "file")
    )
    yield f"Data       {pluralise(first['rows'], 'row')} of {files} ({first['dataset']})"
    if first["simulated"]:
        yield "Simulated  every attack, and some of the harmless traffic"
    if first["rows_left_out"]:
        yield f"Left out   {pluralise(first['rows_left_out'], 'row')} of the time that was learnt"
    for results in each:
        notes = list(drift_notes(results, "row"))
        if results["learnt_from_this_data"]:
            notes.append(("Caution", "the model learnt from this data, which flatters the figures"))
        whose = f"{results['model']}: " * (len(each) > 1)
        yield from (f"{label:<11}{whose}{text}" for label, text in notes)


def _details(results: Results) -> Iterator[str]:
    yield headline(results)
    for word, which in (("seen", "that it learnt"), ("unseen", "that it never saw")):
        if rows := results[f"{word}_rows"]:
            recall = results[f"{word}_recall"]
            yield f"Recall on attack types {which}: {recall:.3f} ({pluralise(rows, 'row')})"
    if results["cost_score"] is not None:
        yield f"Cost score {results['cost_score']:.3f} (total cost {results['total_cost']:,.10g})"
    yield (
        f"Loading took {results['loading_seconds']:.2f} s, and scoring "
        f"{results['scoring_seconds']:.2f} s ({results['rows_per_second']:,.0f} rows a second)"
    )
    yield ""
    yield from class_lines(results)
    yield ""
    matrix = results["confusion_matrix"]
    yield from aligned(
        ["Truth \\ predicted", *matrix["predicted"]],
        *(
            [name, *(f"{count:,}" for count in counts)]
            for name, counts in zip(matrix["truth"], matrix["counts"], strict=True)
        ),
    )


def _comparison(each: Sequence[Results]) -> Iterator[str]:
    rows = []
    for results in each:
        figures = results | {
            "macro_f1": results["macro"]["f1"] if results["names_attacks"] else None
        }
        rows.append(
            [results["model"], *(shown(figures[k], form) for k, form in _COMPARED.values())]
        )
    yield from aligned(["Model", *_COMPARED], *rows)
    yield ""
    yield "Seen and Unseen are the recall on attack types that a model learnt, and on the others."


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

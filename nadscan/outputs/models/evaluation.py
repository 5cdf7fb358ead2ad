"""Render the results of `evaluate` as text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nadscan.core.formatting import pluralise, printable
from nadscan.outputs.closing import drift_notes

Results = dict[str, Any]

_MIN_SHARE_NOTED = 0.05
_COMPARISON_COLUMNS = {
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


def render_text(evaluations: Sequence[Results]) -> str:
    body = _details(evaluations[0]) if len(evaluations) == 1 else _comparison(evaluations)
    return "".join(printable(line) + "\n" for line in [*_heading(evaluations), "", *body])


def _heading(evaluations: Sequence[Results]) -> Iterator[str]:
    first = evaluations[0]
    if len(evaluations) == 1:
        yield f"Model      {first['model']} ({first['algorithm']}, {first['features']} features)"
    names = first["files"]
    files = names[0] if len(names) == 1 else pluralise(len(names), "file")
    origin = "in scenes made from" if first["simulated"] else "of"
    yield f"Data       {pluralise(first['rows'], 'row')} {origin} {files} ({first['dataset']})"
    if first["simulated"]:
        yield "Simulated  every attack, and some of the harmless traffic"
    if first["rows_left_out"]:
        yield f"Left out   {pluralise(first['rows_left_out'], 'row')} from the training period"
    for results in evaluations:
        notes = list(drift_notes(results, "row"))
        if results["learnt_from_this_data"]:
            notes.append(("Caution", "the model learnt from this data, so the scores are inflated"))
        elif (share := results["learnt_share"] or 0) >= _MIN_SHARE_NOTED:
            text = f"about {share:.0%} of the distinct rows are also in the training data"
            notes.append(("Duplicates", text))
        prefix = f"{results['model']}: " * (len(evaluations) > 1)
        yield from (f"{label:<11}{prefix}{text}" for label, text in notes)


def _details(results: Results) -> Iterator[str]:
    yield headline(results)
    for key, which in (("seen", "that it learnt"), ("unseen", "that it never saw")):
        if rows := results[f"{key}_rows"]:
            recall = results[f"{key}_recall"]
            yield f"Recall on attack types {which}: {recall:.3f} ({pluralise(rows, 'row')})"
    if results["cost_score"] is not None:
        yield f"Cost score {results['cost_score']:.3f} (total cost {results['total_cost']:,.10g})"
    loading_s, scoring_s = results["loading_seconds"], results["scoring_seconds"]
    pace = f"{results['rows_per_second']:,.0f} rows a second"
    yield f"Loading took {loading_s:.2f} s, and scoring {scoring_s:.2f} s ({pace})"
    yield ""
    yield from class_lines(results)
    yield ""
    matrix = results["confusion_matrix"]
    by_class = zip(matrix["truth"], matrix["counts"], strict=True)
    cells = ([name, *(f"{count:,}" for count in counts)] for name, counts in by_class)
    yield from align_columns(["Truth \\ predicted", *matrix["predicted"]], *cells)


def _comparison(evaluations: Sequence[Results]) -> Iterator[str]:
    rows = []
    for results in evaluations:
        macro_f1 = results["macro"]["f1"] if results["names_attacks"] else None
        figures = results | {"macro_f1": macro_f1}
        cells = (format_figure(figures[key], form) for key, form in _COMPARISON_COLUMNS.values())
        rows.append([results["model"], *cells])
    yield from align_columns(["Model", *_COMPARISON_COLUMNS], *rows)
    yield ""
    yield "Seen is the recall on attack types that a model learnt, and Unseen that on all others."


def format_figure(figure: float | None, form: str = "{:.3f}") -> str:
    return "-" if figure is None else form.format(figure)


def headline(results: Mapping[str, Any]) -> str:
    text = "Accuracy {}, precision {}, recall {}, F1 {}, false alarms {}"
    figures = (format_figure(results[key]) for key in ("accuracy", "precision", "recall", "f1"))
    return text.format(*figures, format_figure(results["false_alarm_rate"], "{:.1%}"))


def class_lines(results: Mapping[str, Any]) -> Iterator[str]:
    rows = {**results["classes"], "Macro": {**results["macro"], "rows": results["rows"]}}
    cells = (
        [name, *(f"{row[key]:.3f}" for key in ("precision", "recall", "f1")), f"{row['rows']:,}"]
        for name, row in rows.items()
    )
    return align_columns(["Class", "Precision", "Recall", "F1", "Rows"], *cells)


def align_columns(*rows: Sequence[str]) -> Iterator[str]:
    """Align the first column to the left, and the others to the right."""
    cells = [list(map(printable, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *numbers in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, numbers, widths)]).rstrip()

"""Render a model's card: what the model is, what it learnt from and how it performed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nadscan.core.formatting import format_duration, pluralise, printable
from nadscan.core.table import column_names
from nadscan.model.model import Model
from nadscan.outputs.models.evaluation import align_columns, class_lines, format_figure, headline

_MAX_FILES_NAMED = 3
_INDENT = " " * 13


def render_card(name: str, model: Model) -> str:
    counts = dict.fromkeys(str(len(column_names(fit.features))) for fit in model.fits)
    lines = [
        f"Model      {name}",
        f"Method     {model.algorithm}, on the {model.dataset} data set",
        f"Features   {' or '.join(counts)} of the {model.schema} schema",
        f"Finds      {', '.join(model.classes[1:])}",
    ]
    try:
        lines += _training(model.card)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, ArithmeticError):
        lines.append("The file does not say how the model was trained.")
    return "".join(printable(line.rstrip()) + "\n" for line in lines)


def _training(card: Mapping[str, Any]) -> Iterator[str]:
    sources, seed = card["sources"], f"(seed {card['seed']})"
    files = pluralise(len(sources), "file")
    if "networks" in card:
        yield from _real_data(card["networks"], files)
        has_labels = card.get("learnt_labels")
        attacks = "every attack but the labelled ones" if has_labels else "every attack"
        yield f"Simulated  {attacks}, and lookalikes, in {card['simulated_scenes']:,} scenes {seed}"
    else:
        if len(sources) <= _MAX_FILES_NAMED:
            files = ", ".join(source["file"] for source in sources)
        origin = "in scenes simulated from" if card.get("simulated_scenes") else "of"
        yield f"Learnt     {card['training_rows']:,} rows {origin} {files} {seed}"
    yield from _left_out(card)
    if "command" in card:
        yield f"Rebuild    {card['command']}"
    if novelty := card.get("guard"):
        share, budget = novelty["held_out_share"], card["false_alarm_budget"]
        yield f"Anomalies  {share:.3%} of held-out harmless flows, for a budget of {budget:.3%}"
    for index, fit in enumerate(card["fits"]):
        yield ""
        if index:
            yield "Validation on the same rows, with only the features that captures and logs give"
        else:
            yield f"Validation, with {card['held_out']} held out"
        yield from (f"  {line}" for line in _results(fit))
    if "limits" in card:
        yield from _limits(card["limits"])


def _left_out(card: Mapping[str, Any]) -> Iterator[str]:
    if names := card.get("columns"):
        yield f"Columns    {', '.join(names)}"
    for reason, names in card.get("left_out", {}).items():
        yield f"Left out   {', '.join(names)}: {reason}"
    if names := card.get("not_learnt"):
        yield f"Not learnt {', '.join(names)}: too few training rows"
    if names := card.get("not_validated"):
        yield f"Untested   {', '.join(names)}: no rows were held out"


def _real_data(networks: Sequence[Mapping[str, Any]], files: str) -> Iterator[str]:
    def total(key: str) -> int:
        return sum(network[key] for network in networks)

    yield f"Real data  {total('harmless_flows'):,} harmless flows from {files}"
    yield from (f"{_INDENT}{net['network']}: {net['credit']}" for net in networks if net["credit"])
    if flows := total("flagged_flows_left_out"):
        incidents = pluralise(total("incidents_left_out"), "incident")
        yield f"Left out   {pluralise(flows, 'flow')} in {incidents} that the bundled model found"
    if flows := total("labelled_flows_left_out"):
        yield f"Left out   {pluralise(flows, 'flow')} not labelled harmless"


def _results(fit: Mapping[str, Any]) -> Iterator[str]:
    for parameters in fit.get("tuned", ()):
        yield f"Tuned: {', '.join(f'{name} {value}' for name, value in parameters.items())}"
    yield headline(fit["validation"])
    yield from class_lines(fit["validation"])
    if groups := fit.get("groups"):
        yield ""
        header = ["Held out", "Real flows", "Flagged", "Lookalikes flagged", "Attacks found"]
        yield from align_columns(header, *map(_group_row, groups))


def _group_row(group: Mapping[str, Any]) -> list[str]:
    counts = (f"{group[key]:,}" for key in ("real_rows", "real_rows_flagged"))
    rates = (format_figure(group[key], "{:.1%}") for key in ("lookalikes_flagged", "attacks_found"))
    return [group["name"], *counts, *rates]


def _limits(limits: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    def pace(per_s: float | None) -> str:
        if per_s is None:
            return "-"
        return f"{per_s:,.0f} a second" if per_s >= 1 else f"1 in {format_duration(1 / per_s)}"

    yield ""
    yield "The smallest and the slowest simulated attacks that the model reports"
    rows = (
        [limit["attack"], format_figure(limit["fewest_flows"], "{:,}"), pace(limit["per_s"])]
        for limit in limits
    )
    yield from (f"  {line}" for line in align_columns(["Attack", "Flows", "Pace"], *rows))
    yield ""
    yield "The model sees headers only. Other detectors find beacons and other signs of malware."

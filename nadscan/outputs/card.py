"""What a model is, what it learnt from, and how it did."""

from collections.abc import Iterator, Mapping
from typing import Any

from nadscan.model.model import Model
from nadscan.outputs.figures import class_lines, headline
from nadscan.table import column_names
from nadscan.words import counted, printable

_MOST_FILES_NAMED = 3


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
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError):
        lines.append("The file does not say how the model was trained.")
    return "".join(printable(line) + "\n" for line in lines)


def _training(card: Mapping[str, Any]) -> Iterator[str]:
    sources, seed = card["sources"], f"(seed {card['seed']})"
    files = counted(len(sources), "file")
    if "simulated_scenes" in card:
        harmless = sum(source["harmless_flows"] for source in sources)
        yield f"Real data  {harmless:,} harmless flows from {files}"
        yield f"Simulated  every attack, in {card['simulated_scenes']:,} scenes {seed}"
    else:
        if len(sources) <= _MOST_FILES_NAMED:
            files = ", ".join(source["file"] for source in sources)
        yield f"Learnt     {card['training_rows']:,} rows of {files} {seed}"
    if names := card.get("not_learnt"):
        yield f"Not learnt {', '.join(names)}: too few rows outside the held-out part"
    if names := card.get("not_validated"):
        yield f"Untested   {', '.join(names)}: no rows in the held-out part"
    for number, fit in enumerate(card["fits"]):
        yield ""
        if number:
            yield "The same for captures and flow logs, with the features that nadscan computes"
        else:
            yield f"Validation, with {card['held_out']} held out"
        yield from (f"  {line}" for line in _results(fit))


def _results(fit: Mapping[str, Any]) -> Iterator[str]:
    for parameters in fit.get("tuned", ()):
        yield f"Tuned: {', '.join(f'{name} {value}' for name, value in parameters.items())}"
    if "real_rows" in fit:
        yield f"Real harmless flows flagged: {fit['real_rows_flagged']:,} of {fit['real_rows']:,}"
        yield "Real and simulated flows together:"
    yield headline(fit["validation"])
    yield from class_lines(fit["validation"])

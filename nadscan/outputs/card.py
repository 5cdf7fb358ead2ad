"""What a model is, what it learnt from, and how it did."""

from collections.abc import Iterator
from typing import Any

from nadscan.model.model import Model
from nadscan.words import counted, printable


def render_card(name: str, model: Model) -> str:
    lines = [
        f"Model      {name}",
        f"Method     {model.algorithm}, on the {model.dataset} data set",
        f"Features   {len(model.fits[0].features)} of the {model.schema} schema",
        f"Finds      {', '.join(model.classes[1:])}",
    ]
    try:
        lines += _training(dict(model.card))
    except (KeyError, TypeError, ValueError, AttributeError):
        lines.append("The file does not say how the model was trained.")
    return "".join(printable(line) + "\n" for line in lines)


def _training(card: dict[str, Any]) -> Iterator[str]:
    harmless = sum(source["harmless_flows"] for source in card["sources"])
    files, results = counted(len(card["sources"]), "file"), card["validation"]
    yield f"Real data  {harmless:,} harmless flows from {files}"
    yield f"Simulated  every attack, in {card['simulated_scenes']:,} scenes (seed {card['seed']})"
    yield ""
    yield f"Validation, with {results['held_out']} held out"
    flagged, real = results["real_rows_flagged"], results["real_rows"]
    yield f"  Real harmless flows flagged: {flagged:,} of {real:,}"
    yield "  Real and simulated flows together:"
    yield f"  {'Class':<12}{'Precision':>10}{'Recall':>8}{'Flows':>9}"
    for name, row in results["classes"].items():
        yield f"  {name:<12}{row['precision']:>10.3f}{row['recall']:>8.3f}{row['rows']:>9,}"

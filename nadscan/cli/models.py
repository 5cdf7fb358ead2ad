"""List the bundled models, or show a model's card: `nadscan models`."""

from nadscan.cli.console import print_results
from nadscan.cli.options import argument
from nadscan.model.bundled import bundled_models, find_model


def models(model: str | None = argument("NAME|FILE", None)) -> None:
    """List the bundled models, or describe one model."""
    from nadscan.model.file import read_model
    from nadscan.outputs.models.card import render_card

    if model:
        text = render_card(model, read_model(find_model(model)))
    else:
        bundled = bundled_models()
        width = max(map(len, bundled))
        text = "".join(
            f"{name:{width}}  finds {', '.join(read_model(path).classes[1:])}\n"
            for name, path in bundled.items()
        )
    print_results(text)

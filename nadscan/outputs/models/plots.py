"""Plot the results of `evaluate` as PNG files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import PrecisionRecallDisplay, RocCurveDisplay

from nadscan.core.flow import Array, Mask
from nadscan.core.formatting import printable
from nadscan.core.table import Category, Table
from nadscan.outputs.files import atomic_write

_CORRELATION_ROWS = 100_000
_FIGURES = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_alarm_rate": "False alarms",
}


class Plotted(NamedTuple):
    results: dict[str, Any]
    is_attack: Mask
    attack_scores: Array

    @property
    def name(self) -> str:
        return printable(self.results["model"])


def write_plots(folder: Path, models: Sequence[Plotted], features: Table) -> list[Path]:
    paths = []
    with matplotlib.rc_context({"text.parse_math": False}):  # A name may hold a dollar sign.
        for name, axes in _plots(models, features):
            paths.append(folder / f"{name}.png")
            with atomic_write(paths[-1]) as file:
                axes.figure.figure.savefig(file, format="png", dpi=120)
    return paths


def _plots(models: Sequence[Plotted], features: Table) -> Iterator[tuple[str, Axes]]:
    for number, model in enumerate(models, 1):
        stem = re.sub(r"[^\w-]+", "-", Path(model.name).stem)[:60]
        yield f"confusion-{number}-{stem}" if len(models) > 1 else "confusion", _confusion(model)
    if 0 < models[0].is_attack.mean() < 1:  # The curves need both normal rows and attacks.
        yield "roc", _curves(models, "ROC", RocCurveDisplay, ("false_alarm_rate", "recall"))
        title, dot = "Precision and recall", ("recall", "precision")
        yield "precision-recall", _curves(models, title, PrecisionRecallDisplay, dot)
    yield "comparison", _comparison(models)
    yield "correlations", _correlations(features)


def _axes(title: str, size: tuple[float, float] = (7, 5.5), **settings: Any) -> Axes:
    axes: Axes = Figure(size, layout="constrained").add_subplot(title=title, **settings)
    return axes


def _heatmap(
    axes: Axes, values: Array, rows: Sequence[str], columns: Sequence[str], **colours: Any
) -> Any:
    axes.set_xticks(range(len(columns)), map(printable, columns), rotation=45, ha="right")
    axes.set_yticks(range(len(rows)), map(printable, rows))
    return axes.imshow(values, aspect="auto", **colours)


def _confusion(model: Plotted) -> Axes:
    matrix = model.results["confusion_matrix"]
    counts = np.array(matrix["counts"])
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    title = f"{model.name}, shaded by share of each true class"
    axes = _axes(title, xlabel="Predicted", ylabel="Truth")
    _heatmap(axes, shares, matrix["truth"], matrix["predicted"], cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    return axes


def _curves(models: Sequence[Plotted], title: str, display: Any, dot: tuple[str, str]) -> Axes:
    """`display` is one of scikit-learn's. `dot` names the two results to plot as a dot."""
    axes = _axes(f"{title}; a dot marks the model's own threshold")
    for model in models:
        # Matplotlib leaves a name out of the legend if it begins with an underscore.
        name = model.name.lstrip("_")
        curve = display.from_predictions(model.is_attack, model.attack_scores, name=name, ax=axes)
        point = np.array([model.results[figure] for figure in dot], float)
        axes.plot(*point, "o", color=curve.line_.get_color())
    axes.set(xlabel=_FIGURES[dot[0]], ylabel=_FIGURES[dot[1]])
    return axes


def _comparison(models: Sequence[Plotted]) -> Axes:
    axes = _axes("Attack against normal", (7 + len(models) * 0.7, 5), ylim=(0, 1.1))
    width, bars = 0.8 / len(models), []
    for number, model in enumerate(models):
        x = np.arange(len(_FIGURES)) + (number + 0.5) * width - 0.4
        bars.append(axes.bar(x, np.array([model.results[key] for key in _FIGURES], float), width))
        axes.bar_label(bars[-1], fmt="%.3f", fontsize=8, rotation=90 * (len(models) > 3), padding=2)
    axes.set_xticks(range(len(_FIGURES)), _FIGURES.values())
    axes.legend(bars, [model.name for model in models], loc="upper left", bbox_to_anchor=(1, 1))
    return axes


def _correlations(features: Table) -> Axes:
    columns = features[:: max(len(features) // _CORRELATION_ROWS, 1)].columns
    frame = pd.DataFrame({n: c for n, c in columns.items() if not isinstance(c, Category)})
    matrix = frame.loc[:, frame.nunique() > 1].corr()
    names, side = list(matrix.columns), 4 + len(matrix) * 0.2
    axes = _axes("Correlations of the numeric features", (side + 1, side))
    if names:
        image = _heatmap(axes, matrix.to_numpy(), names, names, cmap="RdBu_r", vmin=-1, vmax=1)
        axes.figure.colorbar(image)
    return axes

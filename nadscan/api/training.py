"""Train a model: `nadscan.train`."""

import io
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from os import fspath
from typing import Unpack

from nadscan.api.models import Model
from nadscan.core.errors import UsageError
from nadscan.core.listener import DEFAULT_LISTENER, Listener
from nadscan.engine.cluster import connected
from nadscan.learning import names
from nadscan.learning.names import Algorithm, Dataset
from nadscan.model.file import write_model
from nadscan.pipeline.settings import (
    AnyPath,
    Inputs,
    ReadSettings,
    choice,
    given_sources,
    to_read_options,
)


def train(
    dataset: "str | Inputs | None" = None,
    data: Inputs | None = None,
    *,
    label: str | None = None,
    normal: str | int | None = None,
    keep: Sequence[str] | None = None,
    algorithm: str | None = None,
    seed: int = 0,
    tune: bool = False,
    scheduler: str | None = None,
    sample: int = names.DEFAULT_SAMPLE_ROWS,
    false_alarms: float | None = None,
    time_limit: float | None = None,
    scenes: int | None = None,
    keep_flagged: bool = False,
    learn_labels: bool = False,
    networks: AnyPath | None = None,
    listener: Listener = DEFAULT_LISTENER,
    **settings: Unpack[ReadSettings],
) -> Model:
    """Learn from paths or frames. The keywords are the options of `nadscan train`.

    The data set may be left out. It is then "table" if there is a `label`, and else "nslkdd".

    >>> nadscan.train("nslkdd")
    >>> nadscan.train(frame, label="attack_cat")
    """
    if data is None and not (isinstance(dataset, str) and dataset.lower() in list(Dataset)):
        dataset, data = None, dataset
    default = Dataset.NSLKDD if label is None else Dataset.TABLE
    kind, paths = choice(Dataset, default if dataset is None else dataset), given_sources(data)
    method = choice(Algorithm, algorithm or kind.default_algorithm)
    kind.require_data(paths)
    is_fixed = names.is_fixed_recipe(kind, method)
    is_table, is_traffic = kind is Dataset.TABLE, kind is Dataset.TRAFFIC
    options = {  # Whether each is given, and whether it applies.
        "--false-alarms": (false_alarms is not None, method is Algorithm.HYBRID),
        "--time-limit": (time_limit is not None, method.names_classes and not is_fixed),
        "--tune": (tune, not is_fixed),
        "--sample": (sample != names.DEFAULT_SAMPLE_ROWS, not is_fixed),
        "--label": (label is not None, is_table),
        "--normal": (normal is not None, is_table),
        "--keep": (bool(keep), is_table),
        "--keep-flagged": (keep_flagged, is_traffic),
        "--learn-labels": (learn_labels, is_traffic),
        "--networks": (bool(networks), is_traffic),
        "--scenes": (bool(scenes), is_traffic),
    }
    for option, (is_given, applies) in options.items():
        if is_given and not applies:
            raise UsageError(f"{option} does not apply to {method} on {kind}")
    if scheduler is not None and not tune:
        raise UsageError("--scheduler needs --tune")
    if not 0 <= (false_alarms or 0) <= 0.5 or not 0 <= seed < names.UNUSED_SEED:
        raise UsageError("false_alarms must be from 0 to 0.5, and seed from 0 to 2**31 - 1")

    from nadscan.learning import train as learning  # The training libraries are slow to import.
    from nadscan.learning.algorithms import Settings
    from nadscan.learning.datasets.examples import Request

    request = Request(
        paths,
        True,
        seed,
        scenes,
        to_read_options(settings),
        networks=fspath(networks) if networks else None,
        keep_flagged=keep_flagged,
        learn_labels=learn_labels,
        label=None if label is None else str(label),
        normal=None if normal is None else str(normal),
        keep=[keep] if isinstance(keep, str) else keep or (),
    )
    budget = names.DEFAULT_SITE_FALSE_ALARMS if is_traffic else names.DEFAULT_FALSE_ALARMS
    budget = budget if false_alarms is None else false_alarms
    backend = "loky" if scheduler is None else "dask"
    chosen = Settings(seed, tune, time_limit, budget, sample, backend)
    cluster: AbstractContextManager[object] = nullcontext()
    if scheduler is not None:
        cluster = connected(scheduler, listener.note, as_default=True)
    # The libraries warn of such things as constant columns, which the user can do nothing about.
    # Their threads also reset the filters, so warnings that get through are recorded and dropped.
    with warnings.catch_warnings(action="ignore", record=True), cluster:
        model = learning.train(kind, method, request, chosen)
    write_model(model, file := io.BytesIO())
    return Model(f"{kind}-{method}", model, file.getvalue())

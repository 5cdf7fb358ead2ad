"""Check and load the options that the Python API and the command line share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from enum import StrEnum
from os import PathLike, fspath
from pathlib import Path
from typing import TypedDict, TypeVar

from nadscan.core.addresses import IPNetwork, parse_network
from nadscan.core.errors import ModelError, UsageError
from nadscan.detectors import all_class_names, class_names
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.allowlist_file import read_allowlists
from nadscan.incidents.findings import Site
from nadscan.incidents.severity import Severity
from nadscan.inputs.options import NAMED_ROLES, Clock, DateOrder, ReadOptions, parse_timezone
from nadscan.inputs.sources import Source, find_sources
from nadscan.model.bundled import DEFAULT_MODEL
from nadscan.model.file import LoadedModel, open_model
from nadscan.model.model import Model

AnyPath = str | PathLike[str]
Inputs = AnyPath | Iterable[AnyPath | Source]
_Choice = TypeVar("_Choice", bound=StrEnum)


@dataclass(frozen=True)
class ScanConfig:
    """What to look for, and with how many cores."""

    model: LoadedModel
    site: Site
    min_severity: Severity
    jobs: int | None
    given: "ScanSettings"  # The settings as the user gave them.


def load_model(name_or_path: str) -> LoadedModel:
    loaded = open_model(name_or_path)
    if (schema := loaded.model.schema) not in SCHEMAS:
        raise ModelError(f"the model needs {schema} features, which this nadscan lacks")
    return loaded


def can_run_live(model: Model) -> bool:
    return SCHEMAS[model.schema].look_back_us is not None


class ReadSettings(TypedDict, total=False):
    columns: Mapping[str, str]  # A log's own names, by role.
    timezone: str | tzinfo  # For times that have no zone of their own.
    date_order: str | None  # "day-first" or "month-first".
    clock: str | None  # "12" or "24".
    sampling: int | None  # One packet in this many was recorded, in logs that do not say.
    scratch: AnyPath | None  # A folder for what does not fit in memory.


class ScanSettings(ReadSettings, total=False):
    model: AnyPath | None  # A bundled model's name, or a file.
    home_net: str | Iterable[str | IPNetwork]
    allowlist: AnyPath | Sequence[AnyPath] | None
    min_severity: str
    jobs: int | None  # How many cores to use.
    scheduler: str | None  # The address of a Dask scheduler, whose workers then do the work.


def resolve_sources(inputs: Inputs) -> list[Source]:
    paths = [inputs] if isinstance(inputs, str | PathLike) else inputs
    return find_sources(path if isinstance(path, Source) else fspath(path) for path in paths)


def to_read_options(settings: ReadSettings, known: type = ReadSettings) -> ReadOptions:
    if unknown := sorted(settings.keys() - known.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    columns, zone = settings.get("columns", {}), settings.get("timezone", "UTC")
    if wrong := sorted(columns.keys() - NAMED_ROLES):
        raise UsageError(f"{wrong[0]} is none of the roles: {', '.join(NAMED_ROLES)}")
    order, clock = settings.get("date_order"), settings.get("clock")
    if (rate := settings.get("sampling")) is not None and not 1 <= rate < 2**31:
        raise UsageError("--sampling takes N, for one packet in N")
    return ReadOptions(
        choice(DateOrder, order) if order else None,
        choice(Clock, clock) if clock else None,
        parse_timezone(zone) if isinstance(zone, str) else zone,
        columns,
        rate,
    )


def scratch_folder(settings: ReadSettings) -> Path | None:
    if (scratch := settings.get("scratch")) and not Path(scratch).is_dir():
        raise UsageError(f"--scratch: {fspath(scratch)} is not a folder")
    return Path(scratch) if scratch else None


def load_config(settings: ScanSettings) -> ScanConfig:
    min_severity = choice(Severity, settings.get("min_severity", Severity.LOW))
    home, allowlist = home_networks(settings.get("home_net", ())), settings.get("allowlist") or ()
    if (jobs := settings.get("jobs")) is not None and jobs < 1:
        raise UsageError("jobs must be 1 or more")
    loaded = load_model(fspath(settings.get("model") or DEFAULT_MODEL))
    paths = [allowlist] if isinstance(allowlist, str | PathLike) else allowlist
    entries = read_allowlists(list(map(Path, paths)), class_names(loaded.model), all_class_names())
    return ScanConfig(loaded, Site(home, entries), min_severity, jobs, settings)


def home_networks(given: str | Iterable[str | IPNetwork]) -> list[IPNetwork]:
    texts = [given] if isinstance(given, str) else map(str, given)
    try:
        return [parse_network(part) for text in texts for part in text.split(",") if part.strip()]
    except ValueError as error:
        raise UsageError(f"--home-net: {error}") from None


def choice(kind: type[_Choice], value: object) -> _Choice:
    try:
        return kind(str(value).lower())
    except ValueError:
        raise UsageError(f"{value} is none of: {', '.join(kind)}") from None

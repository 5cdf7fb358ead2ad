"""Check and load the options that the Python API and the command line share."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from enum import StrEnum
from itertools import starmap
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from nadscan.core.addresses import IPNetwork, parse_network
from nadscan.core.errors import ModelError, UsageError
from nadscan.detectors import all_class_names, class_names
from nadscan.engine.workers import using_cores
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.allowlist_file import read_allowlists
from nadscan.incidents.findings import Site
from nadscan.incidents.known_hosts import expected_by_role, parse_hosts
from nadscan.incidents.selection import Selection, parse_time_us
from nadscan.incidents.severity import Severity
from nadscan.inputs.frames import is_table, table_source
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.options import NAMED_ROLES, Clock, DateOrder, ReadOptions, parse_timezone
from nadscan.inputs.owners import NO_OWNERS, Owners
from nadscan.inputs.sources import Source, find_sources
from nadscan.model.bundled import DEFAULT_MODEL
from nadscan.model.file import LoadedModel, open_model
from nadscan.model.model import Model
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.state.file import StateFile

if TYPE_CHECKING:
    from nadscan.inputs.indicators.matching import IndicatorList

AnyPath = str | PathLike[str]
# A table of flows is a pandas frame or an Arrow table.
Inputs = AnyPath | Iterable[AnyPath | Source | Any]
_Choice = TypeVar("_Choice", bound=StrEnum)


@dataclass(frozen=True)
class ScanConfig:
    """What to look for, and with how many cores."""

    model: LoadedModel
    site: Site
    min_severity: Severity
    jobs: int | None
    given: "ScanSettings"  # The settings as the user gave them.
    selection: Selection
    only_new: bool
    lists: Sequence["IndicatorList"] = ()
    owners: Owners = NO_OWNERS
    state: StateFile | None = None

    def blank_result(self, inputs: LoadedInputs) -> ScanResult:
        recollection = self.state.contacts.recollection if self.state else None
        result = ScanResult(self.model, inputs, self.site, self.selection)
        return replace(result, lists=self.lists, owners=self.owners, recollection=recollection)


def load_model(given: AnyPath | LoadedModel) -> LoadedModel:
    loaded = given if isinstance(given, LoadedModel) else open_model(fspath(given))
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
    since: str | datetime | None  # These three narrow the results, but not what is examined.
    until: str | datetime | None
    host: str | Iterable[str | IPNetwork]


class ScanSettings(ReadSettings, total=False):
    model: AnyPath | LoadedModel | None  # A bundled model's name, a file, or a loaded model.
    home_net: str | Iterable[str | IPNetwork]
    allowlist: AnyPath | Sequence[AnyPath] | None
    indicators: AnyPath | Sequence[AnyPath] | None  # Lists of addresses and domains to look for.
    known_hosts: Sequence[Mapping[str, Any]]  # Each has an address, and a name or a role.
    asn_db: AnyPath | None
    min_severity: str
    jobs: int | None  # How many cores to use.
    scheduler: str | None  # The address of a Dask scheduler, whose workers then do the work.
    state: AnyPath | StateFile | None  # An open one is left for the caller to commit.
    only_new: bool


def resolve_sources(inputs: Inputs) -> list[Source]:
    return find_sources(given_sources(inputs))


def given_sources(inputs: Inputs | None) -> list[str | Source]:
    """Turn frames into sources, and leave paths as they are."""
    items = [inputs] if isinstance(inputs, str | PathLike) or is_table(inputs) else inputs
    return list(starmap(_source, enumerate(() if items is None else items, 1)))


def _source(number: int, item: Any) -> str | Source:
    if is_table(item):
        return table_source(item, f"table {number}")
    return item if isinstance(item, Source) else fspath(item)


def to_read_options(settings: ReadSettings, known: type = ReadSettings) -> ReadOptions:
    if unknown := sorted(settings.keys() - known.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    columns = settings.get("columns") or {}
    if wrong := sorted(columns.keys() - NAMED_ROLES):
        raise UsageError(f"{wrong[0]} is none of the roles: {', '.join(NAMED_ROLES)}")
    order, clock = settings.get("date_order"), settings.get("clock")
    if (rate := settings.get("sampling")) is not None and not 1 <= rate < 2**31:
        raise UsageError("--sampling takes N, for one packet in N")
    return ReadOptions(
        choice(DateOrder, order) if order else None,
        choice(Clock, clock) if clock else None,
        _zone(settings),
        columns,
        rate,
    )


def _zone(settings: ReadSettings) -> tzinfo:
    zone = settings.get("timezone", "UTC")
    try:
        return parse_timezone(zone) if isinstance(zone, str) else zone
    except UsageError as error:
        raise UsageError(f"--timezone: {error}") from None


def scratch_folder(settings: ReadSettings) -> Path | None:
    if (scratch := settings.get("scratch")) and not Path(scratch).is_dir():
        raise UsageError(f"--scratch: {fspath(scratch)} is not a folder")
    return Path(scratch) if scratch else None


def load_config(settings: ScanSettings) -> ScanConfig:
    min_severity = choice(Severity, settings.get("min_severity", Severity.LOW))
    home = networks("--home-net", settings.get("home_net") or ())
    only_new = settings.get("only_new", False)
    if only_new and not settings.get("state"):
        raise UsageError("--only-new needs --state, to know what is not new")
    if (jobs := settings.get("jobs")) is not None and jobs < 1:
        raise UsageError("jobs must be 1 or more")
    loaded = load_model(settings.get("model") or DEFAULT_MODEL)
    paths, hosts = _paths(settings.get("allowlist")), parse_hosts(settings.get("known_hosts", ()))
    entries = read_allowlists(paths, class_names(loaded.model), all_class_names())
    site, selection = Site(home, entries + expected_by_role(hosts), hosts), to_selection(settings)
    owners = Owners(*_paths(settings.get("asn_db")))
    lists = _read_lists(_paths(settings.get("indicators")), jobs)
    return ScanConfig(
        loaded, site, min_severity, jobs, settings, selection, only_new, lists, owners
    )


def _paths(given: AnyPath | Sequence[AnyPath] | None) -> list[Path]:
    paths = [given] if isinstance(given, str | PathLike) else given or ()
    return [Path(path) for path in paths if path]


def _read_lists(paths: Sequence[Path], jobs: int | None) -> list["IndicatorList"]:
    if not paths:
        return []
    from nadscan.inputs.indicators.lists import read_lists  # Arrow is slow to import.

    with using_cores(jobs):
        return read_lists(list(map(str, paths)))


def to_selection(settings: ReadSettings) -> Selection:
    limits_us = {}
    for name, given in (("since", settings.get("since")), ("until", settings.get("until"))):
        try:
            if given is not None:
                limits_us[f"{name}_us"] = parse_time_us(given, _zone(settings))
        except ValueError as error:
            raise UsageError(f"--{name}: {error}") from None
    selection = Selection(**limits_us, hosts=networks("--host", settings.get("host") or ()))
    if selection.since_us >= selection.until_us:
        raise UsageError("--since must be earlier than --until")
    return selection


def open_state(given: AnyPath | StateFile | None) -> AbstractContextManager[StateFile | None]:
    return StateFile(Path(given)) if isinstance(given, str | PathLike) else nullcontext(given)


def networks(option: str, given: str | Iterable[str | IPNetwork]) -> list[IPNetwork]:
    texts = [given] if isinstance(given, str) else map(str, given)
    try:
        return [parse_network(part) for text in texts for part in text.split(",") if part.strip()]
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def choice(kind: type[_Choice], value: object) -> _Choice:
    try:
        return kind(str(value).lower())
    except ValueError:
        raise UsageError(f"{value} is none of: {', '.join(kind)}") from None

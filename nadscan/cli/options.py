"""Declare the options that several commands share. Each is named as the Python API's keyword."""

from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

import typer

from nadscan.cli.config import load_settings_file
from nadscan.inputs.options import NAMED_ROLES, Clock, DateOrder

_Command = Callable[..., None]


def option(flags: str, metavar: str | None, text: str, default: Any = None, **rules: Any) -> Any:
    return typer.Option(
        default, *flags.split(), metavar=metavar, help=text, case_sensitive=False, **rules
    )


def env_option(flags: str, *described: Any, **rules: Any) -> Any:
    """Declare an option with an environment variable, such as NADSCAN_HOME_NET for --home-net."""
    variable = "NADSCAN_" + flags.split()[0].removeprefix("--").replace("-", "_").upper()
    return option(flags, *described, envvar=variable, **rules)


def argument(metavar: str, default: Any = ...) -> Any:
    """The command's help explains it, because Typer's own entry would show its Python type."""
    return typer.Argument(default, metavar=metavar, hidden=True)


class ViewFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


VIEW_FORMAT = option("--format", None, "A table to read, or one JSON object.", ViewFormat.TABLE)
SCHEDULER = option("--scheduler", "ADDRESS", "Give the work to this Dask cluster: tcp://HOST:8786.")
DATASETS = (
    "table: your own labelled CSV or Parquet. traffic: your own harmless flows, with simulated "
    "attacks mixed in. nslkdd: the NSL-KDD benchmark, which is downloaded. nctu: "
    "files of the ZYELL-NCTU data set."
)
DATA = option(
    "--data",
    "PATH",
    "A file or a folder. Repeatable. [default: the data set's folder under NADSCAN_DATA_DIR]",
)


class ReadingOptions:
    columns: list[str] | None = env_option(
        "--column", "ROLE=NAME", "Say which column holds a field, as in src_ip=Client. Repeatable."
    )
    timezone: str = env_option(
        "--timezone", "ZONE", "The zone of times that have none: Europe/Berlin, or +02:00.", "UTC"
    )
    date_order: DateOrder | None = env_option(
        "--date-order", None, "How to read a date such as 03/04/2025, if the log does not show it."
    )
    clock: Clock | None = env_option(
        "--clock", None, "Whether hours without AM or PM are on a 12-hour or a 24-hour clock."
    )


class TrafficOptions:
    since: str | None = option(
        "--since", "TIME", "Leave out results before this: 2025-03-14T09:30, yesterday or 24h."
    )
    until: str | None = option("--until", "TIME", "Leave out results from this time on.")
    config: Path | None = env_option(
        "--config",
        "FILE",
        'Read options from a TOML file, as in home-net = ["192.0.2.0/24"].',
        is_eager=True,
        callback=load_settings_file,
    )
    sampling: int | None = env_option(
        "--sampling", "N", "The sampling rate (one packet in N) of logs that do not say.", min=1
    )
    scratch: Path | None = env_option(
        "--scratch", "FOLDER", "Where to keep working files; by default the temporary folder."
    )


class HostOptions:
    host: list[str] | None = option(
        "--host", "ADDRESS|NETWORK", "Give only the results that involve this host. Repeatable."
    )


class SiteOptions:
    home_net: list[str] | None = env_option(
        "--home-net", "NETWORK,...", "Your addresses; by default Zeek's local or private ones."
    )
    indicators: list[Path] | None = env_option(
        "--indicators", "FILE", "A list of addresses and domains to look for. Repeatable."
    )
    allowlist: list[Path] | None = env_option(
        "--allowlist", "FILE", "Expected traffic not to report, as TOML. Repeatable."
    )
    asn_db: Path | None = env_option(
        "--asn-db", "FILE", "A database in MaxMind's format, to show who owns a server."
    )
    model: str | None = env_option(
        "--model", "NAME|FILE", "The model to use; by default traffic, or nslkdd for NSL-KDD rows."
    )


class LabelOptions:
    label: str | None = option("--label", "COLUMN", "For table: the column that holds the labels.")
    normal: str | None = option(
        "--normal", "LABEL", "For table: the label for no attack, if not benign, normal or 0."
    )


def with_options(*groups: type) -> Callable[[_Command], _Command]:
    """Add these groups of options to a command, which gets them in its `**` parameter."""

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def run(context: typer.Context, config: Path | None = None, **given: Any) -> None:
            given["columns"] = _parse_columns(given["columns"] or [])
            if SiteOptions in groups:
                given["known_hosts"] = context.meta.get("known_hosts", ())
            command(context, **given)

        *own, _ = signature(command).parameters.values()
        added = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=vars(group)[name], annotation=kind)
            for group in (*groups, ReadingOptions)
            for name, kind in group.__annotations__.items()
        )
        vars(run)["__signature__"] = Signature([*own, *added])
        return run

    return decorate


def _parse_columns(pairs: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        role, _, name = (part.strip() for part in pair.partition("="))
        if role not in NAMED_ROLES or not name:
            cause = f"write ROLE=NAME, with one of these roles: {', '.join(NAMED_ROLES)}"
            raise typer.BadParameter(cause, param_hint="--column")
        if columns.setdefault(role, name) != name:
            raise typer.BadParameter(f"{role} is given twice", param_hint="--column")
    return columns

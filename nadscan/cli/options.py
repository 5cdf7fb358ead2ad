"""Define and parse the options that several commands share."""

from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from nadscan.cli.config import known_hosts
from nadscan.core.errors import UsageError
from nadscan.inputs.options import NAMED_ROLES, Clock, DateOrder, parse_timezone

if TYPE_CHECKING:
    from nadscan.pipeline.settings import ReadSettings, ScanSettings


def env_option(name: str, metavar: str | None, text: str, *aliases: str, **kwargs: Any) -> Any:
    """Declare an option with an environment variable, such as NADSCAN_HOME_NET for --home-net."""
    variable = "NADSCAN_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(
        name, *aliases, metavar=metavar, help=text, envvar=variable, case_sensitive=False, **kwargs
    )


ModelOption = Annotated[
    str | None,
    env_option(
        "--model",
        "NAME|FILE",
        "A bundled model or a file; by default traffic, or nslkdd for rows of NSL-KDD.",
    ),
]
HomeNetOption = Annotated[
    list[str] | None,
    env_option(
        "--home-net",
        "NETWORK,...",
        "Your own addresses; by default Zeek's local hosts, or else private ranges.",
    ),
]
AllowlistOption = Annotated[
    list[Path] | None,
    env_option("--allowlist", "FILE", "Expected traffic not to report, as TOML. Repeatable."),
]
IndicatorsOption = Annotated[
    list[Path] | None,
    env_option("--indicators", "FILE", "A list of addresses and domains to look for. Repeatable."),
]
AsnDbOption = Annotated[
    Path | None,
    env_option("--asn-db", "FILE", "A MaxMind-format database, to show who owns a server."),
]
SinceOption = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="Leave out earlier results. Give a time such as 2025-03-14T09:30, yesterday or 24h.",
    ),
]
UntilOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="Leave out results from this time on.")
]
HostOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ADDRESS|NETWORK",
        help="Give only the results that involve this host or network. Repeatable.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        envvar="NADSCAN_COLUMN",
        help="Say which column holds a field, as in src_ip=Client. Repeatable.",
    ),
]
TimezoneOption = Annotated[
    str,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        envvar="NADSCAN_TIMEZONE",
        help="The zone of times that have none, such as Europe/Berlin or +02:00.",
    ),
]
DateOrderOption = Annotated[
    DateOrder | None,
    typer.Option(
        envvar="NADSCAN_DATE_ORDER",
        help="How to read a date such as 03/04/2025, where the log does not show it.",
    ),
]
ClockOption = Annotated[
    Clock | None,
    typer.Option(
        envvar="NADSCAN_CLOCK",
        help="Whether hours without AM or PM are on a 12-hour or a 24-hour clock.",
    ),
]
SamplingOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        envvar="NADSCAN_SAMPLING",
        help="The sampling rate (one packet in N) of logs that do not state it.",
    ),
]
ScratchOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        envvar="NADSCAN_SCRATCH",
        help="Where to keep working files; by default the temporary folder.",
    ),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Give the work to this Dask cluster, as tcp://HOST:8786."),
]
DATASETS = (
    "table: your own labelled CSV or Parquet. traffic: your own harmless flows, with simulated "
    "attacks mixed in. nslkdd: the NSL-KDD benchmark, which is downloaded. nctu: "
    "files of the ZYELL-NCTU data set."
)
LabelOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="For table: the column that holds the labels.")
]
NormalOption = Annotated[
    str | None,
    typer.Option(
        metavar="LABEL",
        help="For table: the label that means no attack, if not benign, normal or 0.",
    ),
]
DataOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH",
        help="A file or a folder. May be repeated. [default: the data set's folder under "
        "NADSCAN_DATA_DIR]",
    ),
]

# Each command's help explains INPUT, because Typer's own entry would show its Python type.
INPUTS = typer.Argument(metavar="INPUT", hidden=True)


def read_settings(
    columns: list[str] | None,
    zone: str,
    date_order: DateOrder | None,
    clock: Clock | None,
    scratch: Path | None = None,
    sampling: int | None = None,
) -> "ReadSettings":
    """Convert the options to the keyword arguments of the Python API."""
    return {
        "columns": _parse_columns(columns or []),
        "timezone": _parse_zone(zone),
        "date_order": date_order,
        "clock": clock,
        "sampling": sampling,
        "scratch": scratch,
    }


def site_settings(
    reading: "ReadSettings",
    context: typer.Context,
    model: str | None,
    home_net: list[str] | None,
    allowlist: list[Path] | None,
    indicators: list[Path] | None,
    asn_db: Path | None,
) -> "ScanSettings":
    settings = cast("ScanSettings", dict(reading))
    settings.update({"model": model, "home_net": home_net or [], "allowlist": allowlist})
    settings.update(
        {"indicators": indicators, "asn_db": asn_db, "known_hosts": known_hosts(context)}
    )
    return settings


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


def _parse_zone(name: str) -> tzinfo:
    try:
        return parse_timezone(name)
    except UsageError as error:
        raise typer.BadParameter(str(error), param_hint="--timezone") from None

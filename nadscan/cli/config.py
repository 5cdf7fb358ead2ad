"""Read `--config`: a TOML file whose keys are the long options of `nadscan scan`."""

import difflib
import os
from datetime import date
from pathlib import Path
from typing import Any

import typer

from nadscan.core.errors import UsageError
from nadscan.core.toml import read_toml

_NOT_SETTINGS = ("config", "allow-entry", "help")
# The other commands have such options too, but in the file they are about the report of a scan.
_ONLY_FOR_SCAN = ("format", "output", "top", "since", "until", "host")


def load_settings_file(context: typer.Context, path: Path | None) -> None:
    """Click looks at the command line, then the environment, and only then at these defaults."""
    if not path or context.resilient_parsing:
        return
    root: Any = context.find_root().command
    known, own = _options(root.commands["scan"]), _options(context.command)
    defaults = {}
    try:
        for written, value in read_toml(path)[0].items():
            if (key := written.lower().replace("_", "-").removeprefix("--")) not in known:
                similar = difflib.get_close_matches(key, known, 1)
                hint = f". Did you mean {similar[0]}?" if similar else ""
                raise UsageError(f"{path}: {written} is not an option of nadscan scan{hint}")
            tables = value if isinstance(value, list) else [value]
            if key == "host" and tables and all(isinstance(one, dict) for one in tables):
                context.meta["known_hosts"] = tables
            elif key in own and (context.info_name == "scan" or key not in _ONLY_FOR_SCAN):
                defaults[own[key].name] = _converted(key, value, own[key], path)
    except UsageError as error:
        raise typer.BadParameter(str(error), param_hint="--config") from None
    context.default_map, context.meta["config"] = defaults, path


def _options(command: Any) -> dict[str, Any]:
    names = {opt[2:]: param for param in command.params for opt in param.opts if opt[:2] == "--"}
    return {name: param for name, param in names.items() if name not in _NOT_SETTINGS}


def _converted(key: str, value: object, option: Any, path: Path) -> object:
    if key == "column" and isinstance(value, dict):
        value = [f"{role}={name}" for role, name in value.items()]
    values = value if isinstance(value, list) and option.multiple else [value]
    are_plain = all(isinstance(one, str | int | date) for one in values)
    if option.is_flag != isinstance(value, bool) or not are_plain:
        wanted = "a value or a list" if option.multiple else "one value"
        raise UsageError(f"{path}: {key} takes {'true or false' if option.is_flag else wanted}")
    texts = [_resolved(str(one), option.metavar, path.parent) for one in values]
    return value if option.is_flag else texts if option.multiple else texts[0]


def _resolved(text: str, metavar: str | None, folder: Path) -> str:
    """Paths start at the file's folder, so that it works from anywhere, as under cron."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111
    is_path = path.is_file() if metavar == "NAME|FILE" else metavar in ("FILE", "FOLDER")
    return str(path) if is_path and text != "-" else text


def is_preset(context: typer.Context, parameter: str) -> bool:
    """Whether the option came from the environment or the file, and not from the command line."""
    source = context.get_parameter_source(parameter)
    return source is not None and source.name in ("ENVIRONMENT", "DEFAULT_MAP")

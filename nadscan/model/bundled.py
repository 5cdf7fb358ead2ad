"""List the models that ship with nadscan, and find a model by name or path."""

from pathlib import Path

from nadscan.core.errors import ModelError

DEFAULT_MODEL, DEFAULT_ROW_MODEL = "traffic", "nslkdd"
SUFFIX = ".nadscan"

_PACKAGE = Path(__file__).parent.parent


def bundled_folder() -> Path:
    """A wheel has the folder inside the package, and a checkout has it alongside."""
    installed = _PACKAGE / "bundled_models"
    return installed if installed.is_dir() else _PACKAGE.parent / "bundled_models"


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled_folder().glob(f"*{SUFFIX}"))}


def find_model(name_or_path: str) -> Path:
    """A bundled name wins over a file of that name, which can be given as ./NAME."""
    bundled = bundled_models()
    path = bundled.get(name_or_path, Path(name_or_path))
    if not path.exists():
        raise ModelError(
            f"{name_or_path}: no such model file. The bundled models are: {', '.join(bundled)}"
        )
    return path

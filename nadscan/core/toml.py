"""Read a TOML file that a user wrote, with messages that name the file."""

import tomllib
from pathlib import Path
from typing import Any

from nadscan.core.errors import UsageError


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """Return the document and its text."""
    try:
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text), text
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: TOML must be saved as UTF-8") from None
    except (ValueError, RecursionError) as error:
        cause = f"not valid TOML: {error}. Addresses and words need quotes"
        raise UsageError(f"{path}: {cause}") from None

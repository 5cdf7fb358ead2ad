"""Find and download data sets."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit

import pooch

_TIMEOUT_S = 20


def data_folder() -> Path:
    return Path(os.environ.get("NADSCAN_DATA_DIR") or pooch.os_cache("nadscan")).expanduser()


def download(target: Path, sha256: str, mirrors: Sequence[str]) -> list[str]:
    """Download from the first mirror whose copy matches. If none does, return the reasons."""
    pooch.get_logger().disabled = True
    failures = []
    for mirror in mirrors:
        try:
            pooch.retrieve(
                mirror + quote(target.name),
                known_hash=f"sha256:{sha256}",
                fname=target.name,
                path=target.parent,
                downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_S),
            )
        except (OSError, ValueError) as error:
            failures.append(f"{urlsplit(mirror).netloc}: {_cause(error)}")
        else:
            return []
    return list(dict.fromkeys(failures))


def _cause(error: OSError | ValueError) -> str:
    if not isinstance(error, OSError):
        return "the file's SHA-256 is wrong"
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP status {response.status_code}"
    return f"cannot be saved ({error.strerror})" if error.filename else "no connection"

"""Where data sets are kept."""

import os
from pathlib import Path

import pooch


def data_folder() -> Path:
    return Path(os.environ.get("NADSCAN_DATA_DIR") or pooch.os_cache("nadscan")).expanduser()

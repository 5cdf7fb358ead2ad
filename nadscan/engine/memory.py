"""Work out how much memory a scan may fill before it uses its working file, and reuse it."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

MIN_STORED_BYTES, MAX_STORED_BYTES = 64 << 20, 512 << 20  # Storing more was no quicker.
_WORKING_BYTES = 900 << 20  # What the libraries and the running tasks need besides.
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # In versions 2 and 1.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.


def bytes_to_store() -> int:
    """Leave half of the free memory, or of a cgroup's limit, to programs such as the sensor."""
    import psutil

    usable = min([psutil.virtual_memory().available, *_cgroup_limits()]) // 2
    return min(max(usable - _WORKING_BYTES, MIN_STORED_BYTES), MAX_STORED_BYTES)


def share_one_heap() -> None:
    """Have glibc reuse what any thread frees. New pages cost a tenth of a large scan."""
    if mallopt := _glibc("mallopt"):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def return_freed() -> None:
    """Give the heap's free pages back to the system. The largest arrays cannot reuse them."""
    if malloc_trim := _glibc("malloc_trim"):
        malloc_trim(0)


def _glibc(name: str) -> Callable[..., int] | None:
    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's control group, and of the groups above it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents) if controller in _LIMIT_FILES else ():
            with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                yield int((_CGROUPS / controller / folder / _LIMIT_FILES[controller]).read_text())

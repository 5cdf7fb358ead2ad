"""Compile loops with Numba, always with bounds checks, and cache the machine code on disk.

Compiled code allocates nothing: callers pass in the arrays to fill. That lets Numba drop its
reference counting, which otherwise costs more than decoding a packet does. The option for that,
`_nrt`, is private, as are the cache classes, so pyproject.toml allows only tested versions.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# One element of a record array, whose fields compiled code reads as attributes.
Record = Any

_OPTIONS = {"boundscheck": True, "nogil": True, "_nrt": False, "error_model": "numpy"}

# Numba drops a cached kernel only when the kernel's own file changes. These files are compiled
# into kernels elsewhere, so their checksum goes into every cache entry's name.
_SHARED_FILES = (
    "core/facts.py",
    "core/flow.py",
    "core/icmp.py",
    "core/names.py",
    "core/ports.py",
    "core/protocols.py",
    "engine/jit.py",
    "engine/simd.py",
    "inputs/capture/links.py",
    "inputs/capture/octets.py",
    *(f"inputs/capture/payloads/{name}.py" for name in ("dns", "http", "openings", "quic")),
    *(f"inputs/capture/payloads/{name}.py" for name in ("smb", "texts", "tls")),
    "inputs/capture/pings.py",
    "inputs/capture/records.py",
    "inputs/capture/tunnels.py",
    "inputs/names/machines.py",
    "inputs/names/sightings.py",
    "inputs/protocol_fields.py",
)
_SHARED_CHECKSUM = zlib.crc32(
    b"".join((Path(__file__).parents[1] / name).read_bytes() for name in _SHARED_FILES)
)


class CompileCache(FunctionCache):  # type: ignore[misc]
    """A cache that just compiles again if its files are damaged or the disk is full.

    Numba's own cache raises in both cases, and runs damaged machine code if it can be unpickled.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that compiling needs, a quarter of a small scan's time."""
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):  # Saving reads the index too, which may still be damaged.
            super().save_overload(signature, code)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    def save(self, key: Any, code: Any) -> None:
        pickled = dumps(code)
        super().save(key, (self._checksum(key, pickled), pickled))

    def load(self, key: Any) -> Any:
        checksum, pickled = super().load(key) or (None, b"")
        return pickle.loads(pickled) if checksum == self._checksum(key, pickled) else None

    def _checksum(self, key: Any, pickled: bytes) -> int:
        """Include the key, as a failed write leaves the index pointing at an older entry's file."""
        return zlib.crc32(pickled, zlib.crc32(repr((key, self._source_stamp)).encode()))


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls, and keep the machine code for later runs."""
    function.__qualname__ += f"_{_SHARED_CHECKSUM:08x}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the installation nor the cache folder is writable.
        dispatcher._cache = CompileCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it.

    With `njit`, it would be compiled again for every constant that it is called with.
    """
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@inlined
def scramble(value: int) -> int:
    """Spread every bit of a 64-bit integer over the low bits that index a hash table."""
    value = (value ^ (value >> 32 & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    value = (value ^ (value >> 29 & 0x7FFFFFFFF)) * 0x5851F42D4C957F2D
    return value ^ (value >> 32 & 0xFFFFFFFF)

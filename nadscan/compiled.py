"""The two decorators that all compiled code uses, so that bounds checks are never left off.

Compiled code allocates nothing: callers pass in the arrays to fill. That lets Numba drop its
reference counting, which otherwise costs more than decoding a packet does. The option for that,
`_nrt`, is private, so pyproject.toml allows only versions of Numba that have been tested.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from nadscan.compile_cache import CompileCache

Function = TypeVar("Function", bound=Callable[..., Any])

# One element of a record array, whose fields compiled code reads as attributes.
Record = Any

_OPTIONS = {"boundscheck": True, "nogil": True, "_nrt": False, "error_model": "numpy"}

# Numba drops a cached kernel only when the kernel's own file changes. These files are compiled
# into kernels elsewhere, so their checksum goes into every cache entry's name.
_SHARED_FILES = (
    "compile_cache.py",
    "compiled.py",
    "flow.py",
    "icmp.py",
    "inputs/capture/links.py",
    "inputs/capture/octets.py",
    "inputs/capture/records.py",
    "inputs/capture/tunnels.py",
    "inputs/headers.py",
)
_SHARED_CHECKSUM = zlib.crc32(
    b"".join((Path(__file__).parent / name).read_bytes() for name in _SHARED_FILES)
)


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

"""Keep compiled kernels on disk, so that a damaged or full cache only costs a new compilation.

Numba's own cache raises in both cases, and runs damaged machine code if it can be unpickled. It has
no public way to change that, which is one reason for the upper bound on its version.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


class CompileCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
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
        """Also of the key, as a failed write leaves the index pointing at an older entry's file."""
        return zlib.crc32(pickled, zlib.crc32(repr((key, self._source_stamp)).encode()))

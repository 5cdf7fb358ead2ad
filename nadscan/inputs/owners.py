"""Look up who owns an address, in a MaxMind-format file that the user supplies."""

from pathlib import Path
from typing import Any, NamedTuple

from nadscan.core.errors import UsageError
from nadscan.core.formatting import printable

# MaxMind and DB-IP use the first of each, and IPinfo and others the rest.
_NUMBER_KEYS = ("autonomous_system_number", "asn", "as_number")
_NAME_KEYS = ("autonomous_system_organization", "as_name", "name", "organization", "org")
_MAX_NAME, _MAX_RECORDS_TRIED = 60, 1000


class Owner(NamedTuple):
    """An autonomous system."""

    number: int
    name: str | None

    def __str__(self) -> str:
        return f"AS{self.number} {self.name or ''}".strip()


class Owners:
    """Looks up addresses in an ASN database. Without one, every owner is unknown."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._reader = path, None
        if not path:
            return
        import maxminddb

        try:
            self._reader = maxminddb.open_database(path, maxminddb.MODE_MMAP)
            records = zip(range(_MAX_RECORDS_TRIED), self._reader, strict=False)
            has_owners = any(_owner(record) for _, (_, record) in records)
        except OSError as error:
            raise UsageError(f"--asn-db {path}: {error.strerror}") from None
        except Exception:  # Damaged bytes can raise anything.
            raise self._damaged() from None
        if not has_owners:
            raise UsageError(f"--asn-db {path}: it has no AS numbers. Use an ASN database")

    def __bool__(self) -> bool:
        return self._reader is not None

    def of(self, address: str | None) -> Owner | None:
        if not (self._reader and address):
            return None
        if ":" in address and self._reader.metadata().ip_version == 4:
            return None
        try:
            return _owner(self._reader.get(address))
        except Exception:
            raise self._damaged() from None

    def _damaged(self) -> UsageError:
        return UsageError(f"--asn-db {self._path}: it is damaged, compressed or not an .mmdb file")


NO_OWNERS = Owners()


def _owner(record: Any) -> Owner | None:
    if not isinstance(record, dict):
        return None
    record = record | record.get("traits", {})
    number, name = (
        str(next(filter(None, map(record.get, keys)), "")) for keys in (_NUMBER_KEYS, _NAME_KEYS)
    )
    number = number.upper().removeprefix("AS")
    return Owner(int(number), printable(name)[:_MAX_NAME] or None) if number.isdecimal() else None

"""Keep a scan's state in one SQLite file, which changes only when `commit` is called."""

import fcntl
import json
import os
import re
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from nadscan.core.errors import NadscanError, UsageError
from nadscan.core.flow import FLOW, LAST_TIME_US, Array, blank_flows
from nadscan.core.formatting import printable
from nadscan.core.names import domain_ids
from nadscan.detectors.summaries import ROW, WORKING_COLUMNS
from nadscan.incidents.history import Extent, History, Record
from nadscan.incidents.severity import Severity
from nadscan.inputs.live.rotation import Checkpoint, Fingerprint
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.names.machines import REMEMBERED_US, Lease
from nadscan.inputs.names.sightings import SIGHTING, Sightings
from nadscan.pipeline.contacts import CONTACT
from nadscan.pipeline.state.evidence import FINDING, KEPT_US, Evidence
from nadscan.pipeline.state.memory import (
    FORGOTTEN,
    LEASE,
    RememberedContacts,
    lease_rows,
    leases_in,
)
from nadscan.pipeline.state.migration import TO_FORMAT_2, contacts_in_format_1, from_format_1

FORMAT_VERSION = 2
MAX_WAIT_S = 30
MAX_RECORDS = MAX_ADDRESSES = 200_000
_APPLICATION_ID = int.from_bytes(b"nads")
_OF_FLOWS = {"findings": FINDING, "candidates": ROW}
_TABLES = {"sightings": SIGHTING, "contacts": CONTACT, "leases": LEASE, "forgotten": FORGOTTEN}
_DTYPES = _OF_FLOWS | _TABLES

_ID = re.compile("[0-9a-f]{16}")
# What comes of a file whose bytes have changed. A plain SQLITE_ERROR is a missing table or column.
_DAMAGE = (zlib.error, ValueError, TypeError, LookupError, AttributeError, SyntaxError)
_DAMAGE_CODES = (
    *(sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB),
    *(sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH),
)
_ADVICE = (
    "Restore it from a backup, or delete it to start afresh. "
    "Ongoing incidents are then reported once more"
)
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE incidents (
        id TEXT PRIMARY KEY, key TEXT NOT NULL, first_us INTEGER NOT NULL, last_us INTEGER NOT NULL,
        first_seen_us INTEGER NOT NULL, reported TEXT, revision INTEGER NOT NULL,
        reach TEXT  -- With the severity in "reported", the extent that has been shown, as JSON.
    ) WITHOUT ROWID;
    -- One column of an array of flows or names: a NumPy type, and its values compressed with zlib.
    CREATE TABLE evidence (kind TEXT, owner TEXT, name TEXT, type TEXT, data BLOB);
    CREATE TABLE names (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
    -- When a live scan last had nothing left to read in this file, and how the file began.
    CREATE TABLE followed (
        path TEXT PRIMARY KEY, read_until_ns INTEGER NOT NULL, first_row_end INTEGER NOT NULL,
        checksum INTEGER NOT NULL
    );
    CREATE TABLE clock (reached_us INTEGER NOT NULL);  -- The time of the last scan's traffic.
    COMMIT;
"""


class _Update(NamedTuple):
    evidence: Evidence
    tables: dict[str, Array]
    names: dict[int, str]
    reached_us: int


class StateFile:
    """Scans take turns at a file. One that is only read needs no turn."""

    def __init__(self, path: Path, *, is_read_only: bool = False) -> None:
        self.path, self.is_read_only = path, is_read_only
        self._unsaved: _Update | None = None
        self._saved_reached_us = 0
        self._saved_followed: dict[str, Checkpoint] = {}
        with self._errors("cannot be used"), ExitStack() as stack:
            flags = os.O_RDONLY if is_read_only else os.O_RDWR | os.O_CREAT
            descriptor = os.open(path, flags | os.O_NONBLOCK, 0o600)
            stack.callback(os.close, descriptor)
            if not path.is_file():
                raise UsageError(f"--state {path}: it is not a regular file")
            if not is_read_only:
                self._lock(descriptor)
            self._db = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            self._version = self._check_format()
            with self._db:
                self._db.execute("BEGIN")
                self._load()
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.close()

    def update(self, evidence: Evidence, inputs: LoadedInputs, reached_us: int) -> None:
        """Set what the next `commit` writes. `reached_us` is the time of the latest traffic."""
        rows = inputs.namer.latest()
        rows = rows.compress(rows["time_us"] > self.confirmed_us(reached_us) - KEPT_US)
        since_us = self.confirmed_us(reached_us) - REMEMBERED_US
        leases, names = lease_rows(inputs.machines, since_us)
        tables = {"sightings": rows[:MAX_ADDRESSES], "leases": leases}
        tables |= self.contacts.arrays_since(since_us)
        names = self.names | dict(inputs.names) | names
        self._unsaved = _Update(evidence, tables, names, reached_us)

    @property
    def leases(self) -> Iterator[Lease]:
        return leases_in(self._leases, self.names)

    @property
    def sightings(self) -> Sightings:
        """The latest name of each address, which a host may go on using without a new look-up."""
        ids = np.union1d(self._sightings["name"], domain_ids(self._sightings)).tolist()
        names = {one: self.names[one] for one in ids if one in self.names}
        return Sightings(self._sightings, names)

    def confirmed_us(self, reached_us: int) -> int:
        """Return the time that two scans in a row have reached, as one may be wrongly dated."""
        return min(reached_us, self._saved_reached_us or reached_us)

    def commit(self) -> None:
        """Call this once the results are written. It takes effect whole or not at all."""
        if self.is_read_only:
            return
        expired, reached_us = set[str](), self._saved_reached_us
        with self._errors("was not updated, so the next scan repeats these results"), self._db:
            self._db.execute("BEGIN")
            if self._version < FORMAT_VERSION:
                self._upgrade()
            if self._unsaved:
                reached_us = self._unsaved.reached_us
                expired = self._expire(reached_us) - self.history.changed.keys()
                self._write_evidence(self._unsaved)
                self._db.execute("REPLACE INTO clock(rowid, reached_us) VALUES(1, ?)", [reached_us])
            if self.followed != self._saved_followed:
                rows = ((path, ns, *first) for path, (ns, first) in self.followed.items())
                self._db.executemany("REPLACE INTO followed VALUES (?, ?, ?, ?)", rows)
            records = map(_as_row, self.history.changed.values())
            self._db.executemany("REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", records)
        self._version = FORMAT_VERSION
        self.history.forget(expired)
        self._saved_followed, self._saved_reached_us = dict(self.followed), reached_us
        self.history.changed, self._unsaved = {}, None

    def _upgrade(self) -> None:
        for statement in TO_FORMAT_2:
            self._db.execute(statement)
        tables = {"sightings": self._sightings} | self.contacts.arrays_since(0)
        unchanged = _Update(self.evidence, tables, self.names, self._saved_reached_us)
        self._unsaved = self._unsaved or unchanged

    def _lock(self, descriptor: int) -> None:
        """SQLite's own lock would end with each commit, and a live scan commits often."""
        deadline = time.monotonic() + MAX_WAIT_S
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.1)
        raise NadscanError(f"{self.path}: another scan is using this state file. Try again later")

    def _check_format(self) -> int:
        try:
            application, version, changes = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            )
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
            application, version, changes = 0, 0, 1
        if not (application or changes or self.is_read_only):
            self._db.executescript(_SCHEMA)
            return FORMAT_VERSION
        if application != _APPLICATION_ID:
            raise UsageError(
                f"--state {self.path}: it is not a state file of nadscan's. Name another file. "
                f"If it was one, it is damaged. {_ADVICE}"
            )
        if version > FORMAT_VERSION:
            raise UsageError(f"--state {self.path}: it has format {version}. Upgrade nadscan")
        return int(version)

    def _load(self) -> None:
        if self._db.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise ValueError
        self.history = History(map(_record, self._db.execute("SELECT * FROM incidents")))
        names = self._db.execute("SELECT id, name FROM names")
        self.names: dict[int, str] = {one: printable(name) for one, name in names}
        self.followed: dict[str, Checkpoint] = {
            path: Checkpoint(int(time_ns), Fingerprint(*map(int, first)))
            for path, time_ns, *first in self._db.execute("SELECT * FROM followed")
        }
        self._saved_followed = dict(self.followed)
        stored: dict[str, dict[str, Array]] = {kind: {} for kind in _DTYPES}
        columns = self._db.execute("SELECT kind, owner, name, type, data FROM evidence")
        for kind, owner, name, dtype, data in columns:
            arrays, values = stored[kind], np.frombuffer(zlib.decompress(data), dtype)
            if owner not in arrays:  # A column that the file lacks keeps its unknown value.
                arrays[owner] = np.zeros(len(values), _DTYPES[kind])
                if kind in _OF_FLOWS:
                    arrays[owner]["flow"] = blank_flows(len(values))
            if name in (known := _columns(arrays[owner])):
                np.copyto(known[name], values, "no")
        self.evidence = Evidence(stored["findings"], stored["candidates"])
        tables = {kind: stored[kind].get("", np.empty(0, dtype)) for kind, dtype in _TABLES.items()}
        self._sightings, self._leases = tables["sightings"], tables["leases"]
        self.contacts = RememberedContacts(tables["contacts"], tables["forgotten"])
        if any(np.any(rows["flow"]["start_us"] < 0) for rows in self.evidence.arrays):
            raise ValueError
        if self._version < FORMAT_VERSION:
            self.contacts = contacts_in_format_1(self.evidence)
            self.evidence = from_format_1(self.history, self.evidence)
            ends_us = (record.last_us for record in self.history.at_start.values())
            self._saved_reached_us = max(ends_us, default=0)
        elif clock := self._db.execute("SELECT reached_us FROM clock").fetchone():
            self._saved_reached_us = int(*clock)

    def _expire(self, reached_us: int) -> set[str]:
        old = "last_us < ? OR id NOT IN (SELECT id FROM incidents ORDER BY last_us DESC LIMIT ?)"
        limits = self.confirmed_us(reached_us) - REMEMBERED_US, MAX_RECORDS
        ids = self._db.execute(f"SELECT id FROM incidents WHERE {old}", limits).fetchall()
        self._db.executemany("DELETE FROM incidents WHERE id = ?", ids)
        return {one for (one,) in ids}

    def _write_evidence(self, update: _Update) -> None:
        evidence, tables, names, _ = update
        stored = vars(evidence) | {kind: {"": rows} for kind, rows in tables.items()}
        self._db.execute("DELETE FROM evidence")
        columns = (
            (kind, owner, name, values.dtype.str, zlib.compress(values.tobytes(), 1))
            for kind, arrays in stored.items()
            for owner, rows in arrays.items()
            for name, values in _columns(rows).items()
            if len(rows)
        )
        self._db.executemany("INSERT INTO evidence VALUES (?, ?, ?, ?, ?)", columns)
        named = [rows for kind, rows in tables.items() if kind != "forgotten"]
        named += [rows["flow"] for rows in evidence.arrays]
        ids = np.concatenate([part for rows in named for part in (rows["name"], domain_ids(rows))])
        wanted = names.keys() & np.unique(ids).tolist()
        written = {one for (one,) in self._db.execute("SELECT id FROM names")}
        self._db.executemany("DELETE FROM names WHERE id = ?", zip(sorted(written - wanted)))
        new = ((one, names[one]) for one in sorted(wanted - written))
        self._db.executemany("INSERT INTO names VALUES (?, ?)", new)

    @contextmanager
    def _errors(self, outcome: str) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, *_DAMAGE) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            if not isinstance(error, OSError) and code in _DAMAGE_CODES:
                raise NadscanError(f"the state file {self.path} is damaged. {_ADVICE}") from None
            cause = getattr(error, "strerror", None) or error
            raise NadscanError(f"the state file {self.path} {outcome}: {cause}") from None


def read_only(path: Path | None) -> AbstractContextManager[StateFile | None]:
    """A file that no scan has written yet holds nothing to read."""
    is_written = path and path.is_file() and path.stat().st_size
    return StateFile(path, is_read_only=True) if path and is_written else nullcontext()


def _record(row: tuple[Any, ...]) -> Record:
    id_, key, first_us, last_us, first_seen_us, reported, revision, *reach = row
    is_sound = 0 <= first_seen_us <= first_us <= last_us <= LAST_TIME_US and revision >= 0
    if not (is_sound and _ID.fullmatch(id_) and key.isprintable()):
        raise ValueError
    stored = next(filter(None, reach), "{}")  # Format 1 lacks the column.
    sets = {name: frozenset(values) for name, values in json.loads(stored).items()}
    told = Extent(Severity(reported), sets) if reported else None
    return Record(id_, key, first_us, last_us, first_seen_us, told, revision)


def _as_row(record: Record) -> tuple[object, ...]:
    times_us, told = (record.first_us, record.last_us, record.first_seen_us), record.told
    reach = json.dumps(told.reach, default=sorted) if told and told.reach else None
    return record.id, record.key, *times_us, told and told.severity, record.revision, reach


def _columns(rows: Array) -> dict[str, Array]:
    columns = {name: rows[name] for name in rows.dtype.names or () if name not in WORKING_COLUMNS}
    if (flows := columns.pop("flow", None)) is None:
        return columns
    return {f"flow.{name}": flows[name] for name in FLOW.names or ()} | columns

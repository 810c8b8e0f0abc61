"""A size-limited key-value store on disk, for values that can be computed again."""

import contextlib
import hashlib
import json
import math
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfssl.errors import UserError

DEFAULT_LIMIT_GB = 10
MAX_UNUSED_DAYS = 30
_EVICTION_TARGET = 0.9  # The fraction of the limit that eviction leaves, so that it does not run on every write.
_LOCK_TIMEOUT_SECONDS = 600
_SCHEMA = """
    PRAGMA page_size = 16384;
    PRAGMA auto_vacuum = FULL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS entries (key INTEGER UNIQUE, used_day INTEGER, value BLOB);
    CREATE INDEX IF NOT EXISTS entries_by_used_day ON entries (used_day);
    PRAGMA user_version = 1;
    COMMIT;
"""
_KEY_FILTER = "key IN (SELECT value FROM json_each(?))"


def get_cache_directory() -> Path:
    """Returns the directory in `TFSSL_CACHE`, or `tfssl` in the user's cache directory."""
    default_directory = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tfssl")
    return Path(os.environ.get("TFSSL_CACHE") or default_directory).expanduser()


def get_size_limit() -> int:
    """Returns the maximum size of one cache file in bytes, which `TFSSL_CACHE_GB` sets."""
    value = os.environ.get("TFSSL_CACHE_GB") or DEFAULT_LIMIT_GB
    with contextlib.suppress(ValueError):
        if 0 <= float(value) < math.inf:
            return int(float(value) * 1e9)
    raise UserError(f"TFSSL_CACHE_GB must be a number of gigabytes, such as 10 or 0.5, but is {value!r}.")


def compute_fingerprint(content: bytes) -> int:
    """Returns a signed 64-bit hash. Run directories store these values, so the function must not change."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


@contextlib.contextmanager
def use_cache_directory() -> Iterator[Path]:
    """Creates and yields the cache directory, and converts storage errors in the block to a `UserError`."""
    directory = get_cache_directory()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield directory
    except (sqlite3.DatabaseError, OSError) as error:
        raise UserError(
            f"Cannot use the cache in {directory}: {error}. Delete that directory, which contains no results, "
            "or set TFSSL_CACHE to another one."
        ) from error


@dataclass(frozen=True)
class DiskCache:
    """One SQLite file that maps signed 64-bit keys to bytes, and that only its user can read.

    Threads and processes can share it. Any of them can evict any entry at any time, so a caller must be able to
    compute a value again. Entries are evicted by the day of their last use, and within a day in order of insertion.

    Attributes:
        name: The prefix of the file name. A change to the meaning of the values needs a new name.
    """

    name: str

    @property
    def path(self) -> Path:
        """The database file. Users who share a cache directory have separate files."""
        user_suffix = f"-uid{os.getuid()}" if hasattr(os, "getuid") else ""
        return get_cache_directory() / f"{self.name}{user_suffix}.sqlite"

    def read_values(self, keys: Iterable[int]) -> dict[int, bytes]:
        """Returns the values of the keys that are present, and marks them as used."""
        key_list = json.dumps([int(key) for key in keys])
        today = _get_current_day()
        with self._open_database() as database:
            query = f"SELECT key, used_day, value FROM entries WHERE {_KEY_FILTER}"
            entries = database.execute(query, [key_list]).fetchall()
            if any(used_day < today for _, used_day, _ in entries):
                with database:
                    database.execute(f"UPDATE entries SET used_day = ? WHERE {_KEY_FILTER}", [today, key_list])
        return {key: value for key, _, value in entries}

    def write_values(self, entries: Iterable[tuple[int, bytes]]) -> None:
        """Adds the entries whose keys are absent, in one transaction, and evicts expired and excess entries."""
        today = _get_current_day()
        size_limit = get_size_limit()
        rows = ((int(key), today, value) for key, value in entries)
        with self._open_database() as database, database:
            database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", rows)
            database.execute("DELETE FROM entries WHERE used_day < ?", [today - MAX_UNUSED_DAYS])
            if _get_used_bytes(database) > size_limit:
                _evict_entries(database, int(_EVICTION_TARGET * size_limit))

    @contextlib.contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        with use_cache_directory():
            # SQLite would create a world-readable file; it copies this mode to its journal. Closing a descriptor of
            # an existing file would release the POSIX locks of other threads, so only a new file is opened here.
            with contextlib.suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
            with contextlib.closing(sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)) as database:
                if database.execute("PRAGMA user_version").fetchone() == (0,):
                    database.executescript(_SCHEMA)
                yield database


def _get_current_day() -> int:
    return int(time.time() // (24 * 60 * 60))


def _get_used_bytes(database: sqlite3.Connection) -> int:
    query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
    return database.execute(query + "pragma_page_size").fetchone()[0]


def _evict_entries(database: sqlite3.Connection, target_bytes: int) -> None:
    statement = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY used_day, rowid LIMIT 8)"
    while _get_used_bytes(database) > target_bytes:
        if not database.execute(statement).rowcount:
            return

"""What a sync remembers between starts. It is kept off the card, which may be formatted or full."""

import os
import sqlite3
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson

from fragline.errors import FraglineError

# It is `sent` until the server has judged it, and `lost` once the server no longer has all of it.
Verdict = Literal["sent", "ready", "failed", "deleted", "lost"]

_MIGRATIONS = (
    """
    CREATE TABLE seen (path BLOB PRIMARY KEY, stamp TEXT, fingerprint TEXT);
    CREATE TABLE begun (
        key TEXT PRIMARY KEY, path BLOB, head_bytes INTEGER, head_sha256 TEXT, file_id TEXT
    );
    CREATE TABLE sent (fingerprint TEXT PRIMARY KEY, file_id TEXT, verdict TEXT);
    """,
    """
    ALTER TABLE sent ADD COLUMN stream TEXT;
    ALTER TABLE sent ADD COLUMN pipeline TEXT;
    """,
    "CREATE TABLE told (path BLOB, file_id TEXT, stamp TEXT, PRIMARY KEY (path, file_id));",
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE inspected (path BLOB PRIMARY KEY, stamp TEXT, header TEXT);
    CREATE TABLE reported (id TEXT PRIMARY KEY, entry TEXT);
    """,
)


class Begun(NamedTuple):
    key: str  # the idempotency key that makes its file
    path: Path
    head_bytes: int  # by its start a recording is known while it grows, and under another name
    head_sha256: str
    file_id: str | None


class Sent(NamedTuple):
    file_id: str
    verdict: Verdict
    stream: str | None = None  # empty if its file has none, and None until the server was asked
    pipeline: str | None = None  # the last that was started on it


class Ledger:
    """Each change is synced. Its lock keeps a second sync of the same folder out."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=1, isolation_level=None)
            self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
            (number,) = self._database.execute("PRAGMA user_version").fetchone()
            if number > len(_MIGRATIONS):
                raise FraglineError(f"{path} is from a newer Fragline. Upgrade this one.")
            changes = f"{''.join(_MIGRATIONS[number:])} PRAGMA user_version = {len(_MIGRATIONS)};"
            self._database.executescript(f"BEGIN EXCLUSIVE; {changes} COMMIT;")
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise FraglineError(f"Another sync is running, and holds {path}.") from None
            raise self._failure(error) from error

    def close(self) -> None:
        self._database.close()

    def fingerprint(self, path: Path, stamp: object) -> str | None:
        query = "SELECT fingerprint FROM seen WHERE path = ? AND stamp = ?"
        rows = self._run(query, os.fsencode(path), str(stamp))
        return rows[0][0] if rows else None

    def note_fingerprint(self, path: Path, stamp: object, fingerprint: str) -> None:
        self._run("REPLACE INTO seen VALUES (?, ?, ?)", os.fsencode(path), str(stamp), fingerprint)

    def forget_all_but(self, paths: Collection[Path]) -> None:
        """Forget what was read from all other paths, and what was told of them."""
        for table in ("seen", "told", "inspected"):
            for (path,) in self._run(f"SELECT path FROM {table}"):
                if Path(os.fsdecode(path)) not in paths:
                    self._run(f"DELETE FROM {table} WHERE path = ?", path)

    def was_told(self, path: Path, file_id: str, stamp: object) -> bool:
        """Return whether that file has this sidecar or path. With no file, the user has heard."""
        query = "SELECT 1 FROM told WHERE path = ? AND file_id = ? AND stamp = ?"
        return bool(self._run(query, os.fsencode(path), file_id, str(stamp)))

    def note_told(self, path: Path, file_id: str, stamp: object) -> None:
        self._run("REPLACE INTO told VALUES (?, ?, ?)", os.fsencode(path), file_id, str(stamp))

    def note_passed_over(self, paths: Collection[Path]) -> list[Path]:
        """Return those of which the user has not heard, and that were never sent."""
        known = {path for (path,) in self._run("SELECT path FROM told")}
        fresh = [path for path in paths if os.fsencode(path) not in known]
        with self._together():  # a card may have thousands of thumbnails
            for path in fresh:
                self.note_told(path, "", "")
        return fresh

    def forget_told(self, file_id: str) -> None:
        self._run("DELETE FROM told WHERE file_id = ?", file_id)

    def is_new(self) -> bool:
        return not self._run("SELECT 1 FROM sent UNION ALL SELECT 1 FROM begun LIMIT 1")

    def begun(self) -> list[Begun]:
        rows = self._run("SELECT * FROM begun")
        return [Begun(key, Path(os.fsdecode(path)), *rest) for key, path, *rest in rows]

    def note_begun(self, begun: Begun) -> None:
        row = (begun.key, os.fsencode(begun.path), *begun[2:])
        self._run("REPLACE INTO begun VALUES (?, ?, ?, ?, ?)", *row)

    def forget_begun(self, begun: Begun) -> None:
        self._run("DELETE FROM begun WHERE key = ?", begun.key)

    def sent(self, fingerprint: str) -> Sent | None:
        rows = self._run("SELECT * FROM sent WHERE fingerprint = ?", fingerprint)
        return Sent(*rows[0][1:]) if rows else None

    def stored_newest_first(self) -> Iterator[tuple[str, Sent]]:
        """Yield the recordings that the server should have, with their fingerprints."""
        query = (
            "SELECT rowid, * FROM sent WHERE rowid < ? AND verdict NOT IN ('lost', 'deleted')"
            " AND stream IS NOT NULL ORDER BY rowid DESC LIMIT 1"
        )
        before = sys.maxsize
        while rows := self._run(query, before):
            before, fingerprint, *fields = rows[0]
            yield fingerprint, Sent(*fields)

    def note_sent(self, fingerprint: str, sent: Sent) -> None:
        """Record a recording as the newest that was sent."""
        self._run("REPLACE INTO sent VALUES (?, ?, ?, ?, ?)", fingerprint, *sent)

    def revise(self, fingerprint: str, sent: Sent) -> None:
        """Change what is known of a recording, which keeps its place in the order."""
        changes = "file_id = ?, verdict = ?, stream = ?, pipeline = ?"
        self._run(f"UPDATE sent SET {changes} WHERE fingerprint = ?", *sent, fingerprint)

    def file_ids(self, stream: str) -> dict[tuple[bytes, str], str]:
        """Return the files that have a stream's recordings, by path and stamp."""
        query = "SELECT path, stamp, file_id FROM seen JOIN sent USING (fingerprint)"
        rows = self._run(f"{query} WHERE stream = ? AND verdict <> 'lost'", stream)
        return {(path, stamp): file_id for path, stamp, file_id in rows}

    def fact(self, name: str) -> Any:
        rows = self._run("SELECT value FROM facts WHERE name = ?", name)
        return orjson.loads(rows[0][0]) if rows else None

    def note_fact(self, name: str, value: object) -> None:
        self._run("REPLACE INTO facts VALUES (?, ?)", name, orjson.dumps(value).decode())

    def header(self, path: Path, stamp: object) -> Any:
        query = "SELECT header FROM inspected WHERE path = ? AND stamp = ?"
        rows = self._run(query, os.fsencode(path), str(stamp))
        return orjson.loads(rows[0][0]) if rows else None

    def note_headers(self, headers: Iterable[tuple[Path, object, object]]) -> None:
        with self._together():
            for path, stamp, header in headers:
                row = (os.fsencode(path), str(stamp), orjson.dumps(header).decode())
                self._run("REPLACE INTO inspected VALUES (?, ?, ?)", *row)

    def reported(self) -> dict[str, Any]:
        """Return the card's recordings as the server knows them, by id."""
        return {id_: orjson.loads(entry) for id_, entry in self._run("SELECT * FROM reported")}

    def note_reported(
        self, listing: str | None, changed: Mapping[str, object], removed: Iterable[str]
    ) -> None:
        with self._together():
            for id_ in removed:
                self._run("DELETE FROM reported WHERE id = ?", id_)
            for id_, entry in changed.items():
                self._run("REPLACE INTO reported VALUES (?, ?)", id_, orjson.dumps(entry).decode())
            self.note_fact("listing", listing)

    @contextmanager
    def _together(self) -> Iterator[None]:
        self._run("BEGIN")
        yield
        self._run("COMMIT")

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> FraglineError:
        cause = getattr(error, "strerror", error)
        return FraglineError(f"Cannot keep the state in {self._path}: {cause}. Check --state.")

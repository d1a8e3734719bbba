"""What every database back end offers, and what a transaction function may do."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import orjson
from sqlalchemy import (
    JSON,
    BigInteger,
    BindParameter,
    ColumnElement,
    Connection,
    Executable,
    Table,
    Text,
    bindparam,
    cast,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import NoResultFound

from store.clock.times import time_of_day_ms
from store.database.links import Link
from store.database.prepared import LONGEST_LIST, Values
from store.database.schema import events
from store.disk.room import Room
from store.signals import Signals

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
EventRoutes = Mapping[str, Sequence[str]]  # topic: who gets a row in the events table

# Takes file ids, and says of each whether more is to do.
InlineConsumer = Callable[["Transaction", Sequence[str]], Sequence[bool]]

EVENT_VERSION = 1
IDS: BindParameter[Any] = bindparam("ids", expanding=True)

_KEY_NAMES = [f"key_{n}" for n in range(4)]
_TRY_LOCK = select(func.pg_try_advisory_xact_lock(bindparam("number", type_=BigInteger)))


def now_ms() -> int:
    """Return this machine's time of day. Stored times come from `Database.clock` instead."""
    return time.time_ns() // 1_000_000


def lock_number(name: str) -> int:
    """Return the number of a PostgreSQL advisory lock."""
    return int.from_bytes(hashlib.sha256(f"fragline {name}".encode()).digest()[:8], signed=True)


def runs_on_loop(function: F) -> F:
    """Mark a write of a bounded number of busy rows, which the event loop can afford to run."""
    # On SQLite, this lets 9% more small fragments in.
    vars(function)["is_on_loop"] = True
    return function


def padded_lists(values: Sequence[T]) -> Iterator[list[T]]:
    """Yield values in lists of a few lengths, as each length is a statement to compile."""
    for first in range(0, len(values), LONGEST_LIST):
        some = [*values[first : first + LONGEST_LIST]]
        yield some + some[:1] * ((1 << (len(some) - 1).bit_length()) - len(some))


class Event(NamedTuple):
    reader: str
    topic: str
    file_id: str
    fields: Values


class Reader:
    """Hot paths pass statements built once, with named parameters."""

    def __init__(self, link: Link) -> None:
        self._link = link

    @property
    def connection(self) -> Connection:
        return self._link.connection

    def all(self, row: type[T], statement: Executable, /, **parameters: Any) -> list[T]:
        """Return the rows as that class, whose fields are the columns, or as a `tuple[...]`."""
        return self._link.rows(row, statement, parameters, False)

    def all_among(
        self, row: type[T], statement: Executable, ids: Iterable[str], /, **parameters: Any
    ) -> list[T]:
        """Return the rows of a statement that takes `IDS`, which are given to it in order."""
        found: list[T] = []
        for some in padded_lists(sorted(ids)):
            found += self._link.rows(row, statement, {"ids": some, **parameters}, False)
        return found

    def first(self, row: type[T], statement: Executable, /, **parameters: Any) -> T | None:
        rows = self._link.rows(row, statement, parameters, True)
        return rows[0] if rows else None

    def one(self, row: type[T], statement: Executable, /, **parameters: Any) -> T:
        if rows := self._link.rows(row, statement, parameters, True):
            return rows[0]
        raise NoResultFound

    def exists(self, statement: Executable, /, **parameters: Any) -> bool:
        return bool(self._link.rows(tuple, statement, parameters, True))

    def values(self, _: type[T], statement: Executable, /, **parameters: Any) -> list[T]:
        """Return the first column of each row."""
        return [row[0] for row in self._link.rows(tuple, statement, parameters, False)]

    def value(self, statement: Executable, /, **parameters: Any) -> Any:
        rows = self._link.rows(tuple, statement, parameters, True)
        return rows[0][0] if rows else None

    def is_among(self, column: ColumnElement[Any], texts: Iterable[str]) -> ColumnElement[bool]:
        """Return an IN for any number of texts. They go as one value, as a statement takes few."""
        listed = literal(orjson.dumps([*texts]).decode(), Text)
        if self.connection.dialect.name == "sqlite":
            return column.in_(select(func.json_each(listed).table_valued("value").c.value))
        return column.in_(select(func.json_array_elements_text(cast(listed, JSON))))


class Transaction(Reader):
    """All of it commits or none.

    Rows are locked in one order: stream, file, batch, run, endpoint, step, task, webhook.
    """

    def __init__(
        self, link: Link, now_ms: int, routes: EventRoutes, inline: Container[str] = ()
    ) -> None:
        super().__init__(link)
        self.now_ms = now_ms
        self.wakes: set[str] = set()  # signals to send after the commit
        self.on_commit: list[Callable[[], object]] = []  # counting and logging, if it commits
        self.unread: dict[tuple[str, str], Event] = {}  # by consumer and file
        self._routes = routes
        self._inline = inline
        self._read_once: dict[tuple[object, ...], list[Any]] = {}
        self._gathered: dict[tuple[Executable, tuple[str, ...]], list[Values]] | None = None

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Hold back `insert` and `update`, and then run each statement once for all its rows.

        Nothing inside may need to read those rows, or change one of them in two ways.
        """
        gathered = self._gathered = {}
        try:
            yield
        finally:
            self._gathered = None
        for (statement, _), rows in gathered.items():
            self._link.change_each(statement, rows)

    def all_once(self, row: type[T], statement: Executable, /, **parameters: Any) -> list[T]:
        """Return rows that this transaction does not change, and that many of its runs ask for."""
        if (asked := (statement, *parameters.values())) not in self._read_once:
            self._read_once[asked] = self.all(row, statement, **parameters)
        return self._read_once[asked]

    def _write(self, statement: Executable, rows: Sequence[Values]) -> None:
        if self._gathered is None:
            self._link.change_each(statement, rows)
        elif rows:
            self._gathered.setdefault((statement, tuple(rows[0])), []).extend(rows)

    def execute(self, statement: Executable, /, **parameters: Any) -> int:
        """Run a statement, and return how many rows it changed."""
        return self._link.change(statement, parameters)

    def execute_each(self, statement: Executable, rows: Sequence[Values]) -> None:
        """Run a statement for rows with the same names, in order and in one round trip."""
        self._link.change_each(statement, rows)

    def insert(self, table: Table, rows: Sequence[Values]) -> None:
        self._write(_insert(table), rows)

    def insert_missing(self, table: Table, rows: Sequence[Values]) -> bool:
        """Insert the rows that break no unique constraint. Of one row, says whether it went in."""
        statement = _insert_missing(table, self.connection.dialect.name)
        if len(rows) == 1:
            return self._link.change(statement, rows[0]) > 0
        self._link.change_each(statement, rows)
        return False

    def update(self, table: Table, *key: object, **values: Any) -> None:
        """Change the row with this primary key."""
        values.update(zip(_KEY_NAMES, key, strict=False))
        self._write(_update(table), [values])

    def update_each(self, table: Table, changes: Iterable[tuple[Sequence[object], Values]]) -> None:
        """Change several rows, each given by its primary key. The caller has locked them."""
        alike: dict[tuple[str, ...], list[Values]] = {}
        for key, values in changes:
            row = dict(zip(_KEY_NAMES, key, strict=False), **values)
            alike.setdefault(tuple(values), []).append(row)
        for rows in alike.values():
            self._write(_update(table), rows)

    def try_lock(self, name: str) -> bool:
        """Hold it until the end, unless another transaction does. SQLite runs one at a time."""
        is_alone = self.connection.dialect.name == "sqlite"
        return is_alone or bool(self.value(_TRY_LOCK, number=lock_number(name)))

    def emit(self, topic: str, file_id: str, **fields: Any) -> None:
        """Publish an event if, and only if, this transaction commits."""
        self.emit_each(topic, [{"file_id": file_id, **fields}])

    def emit_each(self, topic: str, about: Iterable[Values]) -> None:
        """Publish several events, each of which has a `file_id`."""
        stored = []
        for fields in about:
            for reader in self._routes[topic]:
                event = Event(reader, topic, fields["file_id"], fields)
                if reader in self._inline:
                    self.unread[reader, event.file_id] = event
                else:
                    stored.append(event)
        if stored:
            self.publish(stored)

    def publish(self, emitted: Sequence[Event]) -> None:
        rows, at_ms = [], time_of_day_ms(self.now_ms)
        for reader, topic, file_id, fields in emitted:
            told = {"version": EVENT_VERSION, "file_id": file_id, "at_ms": at_ms, **fields}
            payload = orjson.dumps(told).decode()
            rows.append({"reader": reader, "topic": topic, "file_id": file_id, "payload": payload})
            self.wakes.add(f"events:{reader}")
        self.insert(events, rows)


@cache
def _insert(table: Table) -> Executable:
    return table.insert()


@cache
def _insert_missing(table: Table, dialect: str) -> Executable:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return statement.on_conflict_do_nothing().execution_options(preserve_rowcount=True)


@cache
def _update(table: Table) -> Executable:
    is_row: list[ColumnElement[bool]] = [
        column == bindparam(_KEY_NAMES[n]) for n, column in enumerate(table.primary_key)
    ]
    return table.update().where(*is_row)


class Database(ABC):
    """Calls raise `StoreUnavailableError` for trouble that is not the function's own.

    A write may be run again after a conflict, so it must change nothing but the database. One that
    raises `StoreUnavailableError` may still have committed.
    """

    is_remote = False  # so that each statement costs a round trip

    def __init__(
        self, routes: EventRoutes, poll_s: float, clock: Callable[[], int], room: Room | None = None
    ) -> None:
        self.signals = Signals(poll_s)
        self.clock = clock  # the steady time, which `store.clock.times` turns into a time of day
        self.room = room or Room()
        self._routes = routes
        self._inline_consumers: dict[str, InlineConsumer] = {}

    @contextmanager
    def consuming_inline(self, consumer: str, consume: InlineConsumer) -> Iterator[None]:
        """Offer to handle this process's events before their commit, which a back end may do."""
        self._inline_consumers[consumer] = consume
        try:
            yield
        finally:
            self._inline_consumers.pop(consumer, None)

    def check_writer(self) -> None:  # noqa: B027
        """Raise `StoreUnavailableError` if this process can no longer write at all."""

    @abstractmethod
    async def open(self) -> None:
        """Connect and migrate, or raise `SetupError`."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def read(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a function whose statements all see one consistent view."""

    @abstractmethod
    async def read_inline(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Read a few busy rows by index, at less cost. Each statement has a view of its own."""

    @abstractmethod
    async def write(
        self,
        function: Callable[Concatenate[Transaction, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a function in a transaction, and return once its change is durable."""

    @abstractmethod
    async def exclusively(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Wait until no other process runs work of this name, and run it. A lost lock ends it."""

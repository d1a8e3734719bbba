"""How statements reach a connection: prepared ones by its driver, and the others by SQLAlchemy."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import starmap
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Executable

from store.database.prepared import Statements, Values

T = TypeVar("T")

_statements_of = cache(Statements)


class Link(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._prepared = _statements_of(connection.dialect).prepared

    def rows(
        self, row: type[T], statement: Executable, values: Values, only_first: bool
    ) -> list[T]:
        fields, make = getattr(row, "__match_args__", None), cast(Any, row)
        if prepared := self._prepared(statement, values):
            fetched = self._fetch(prepared.text, prepared.arguments(values), only_first)
            found: Iterable[Any] = map(prepared.converted, fetched)
        else:  # as on each statement's first use
            with self.connection.execute(statement, values) as result:
                if fields not in (None, names := tuple(result.keys())):
                    raise TypeError(f"{row.__name__} does not have the columns {names}.")
                found = result.fetchmany(1) if only_first else result.all()
        return list(starmap(make, found) if fields else map(make, found))

    def change(self, statement: Executable, values: Values) -> int:
        """Run a statement, and return how many rows it changed."""
        if prepared := self._prepared(statement, values):
            return self._change(prepared.text, prepared.arguments(values))
        return self.connection.execute(statement, values).rowcount

    def change_each(self, statement: Executable, rows: Sequence[Values]) -> None:
        """Run a statement for each row. The rows all have the same names."""
        if len(rows) == 1:
            self.change(statement, rows[0])
        elif rows and (prepared := self._prepared(statement, rows[0])):
            self._change_each(prepared.text, [prepared.arguments(row) for row in rows])
        elif rows:
            self.connection.execute(statement, rows)

    @abstractmethod
    def _fetch(self, text: str, arguments: list[Any], only_first: bool) -> Sequence[Any]: ...

    @abstractmethod
    def _change(self, text: str, arguments: list[Any]) -> int: ...

    @abstractmethod
    def _change_each(self, text: str, arguments: list[list[Any]]) -> None: ...


class SqliteLink(Link):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.driver = cast(sqlite3.Connection, connection.connection.driver_connection)

    def _fetch(self, text: str, arguments: list[Any], only_first: bool) -> Sequence[Any]:
        cursor = self.driver.execute(text, arguments)
        try:
            return cursor.fetchmany(1) if only_first else cursor.fetchall()
        finally:
            cursor.close()  # one that is left open keeps its view of the database

    def _change(self, text: str, arguments: list[Any]) -> int:
        return self.driver.execute(text, arguments).rowcount

    def _change_each(self, text: str, arguments: list[list[Any]]) -> None:
        self.driver.executemany(text, arguments)

"""How statements reach a connection: prepared ones by its driver, and the others by SQLAlchemy."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from sqlalchemy import Connection, Executable

from store.database.prepared import Prepared, Statements, Values
from store.database.records import Record, record_type

_statements_of = cache(Statements)


class Link(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._prepared = _statements_of(connection.dialect).prepared

    def rows(self, statement: Executable, values: Values, only_first: bool) -> Sequence[Record]:
        if prepared := self._prepared(statement, values):
            rows = self._fetch(prepared, prepared.arguments(values), only_first)
            return [prepared.record_of(row) for row in rows]
        with self.connection.execute(statement, values) as result:
            record = record_type(tuple(result.keys()))
            rows = result.fetchmany(1) if only_first else result.all()
        return [tuple.__new__(record, row) for row in rows]

    def change(self, statement: Executable, values: Values) -> int:
        """Returns how many rows it changed."""
        if prepared := self._prepared(statement, values):
            return self._change(prepared.text, prepared.arguments(values))
        return self.connection.execute(statement, values).rowcount

    def change_each(self, statement: Executable, rows: Sequence[Values]) -> None:
        """The rows all have the same names."""
        if len(rows) == 1:
            self.change(statement, rows[0])
        elif rows and (prepared := self._prepared(statement, rows[0])):
            self._change_each(prepared.text, [prepared.arguments(row) for row in rows])
        elif rows:
            self.connection.execute(statement, rows)

    @abstractmethod
    def _fetch(self, prepared: Prepared, arguments: list[Any], only_first: bool) -> Sequence[Any]:
        """It also names the columns, if they have no names yet."""

    @abstractmethod
    def _change(self, text: str, arguments: list[Any]) -> int: ...

    @abstractmethod
    def _change_each(self, text: str, arguments: list[list[Any]]) -> None: ...


class SqliteLink(Link):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.driver = cast(sqlite3.Connection, connection.connection.driver_connection)

    def _fetch(self, prepared: Prepared, arguments: list[Any], only_first: bool) -> Sequence[Any]:
        cursor = self.driver.execute(prepared.text, arguments)
        try:
            if prepared.record is None:
                prepared.name_columns(column[0] for column in cursor.description)
            return cursor.fetchmany(1) if only_first else cursor.fetchall()
        finally:
            cursor.close()  # one that is left open keeps its view of the database

    def _change(self, text: str, arguments: list[Any]) -> int:
        return self.driver.execute(text, arguments).rowcount

    def _change_each(self, text: str, arguments: list[list[Any]]) -> None:
        self.driver.executemany(text, arguments)

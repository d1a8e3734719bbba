"""asyncpg for transaction functions, which wait on it from a greenlet."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import asyncpg
from sqlalchemy import Connection
from sqlalchemy.util import await_

from store.database.links import Link

T = TypeVar("T")


class PostgresLink(Link):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._driver: Any = connection.connection.driver_connection

    def run(self, function: Callable[[Link], T], isolation: str | None) -> T:
        """Run a function in a transaction. With no isolation level, each statement is its own."""
        transaction = isolation and self._driver.transaction(isolation=isolation)
        try:
            if not transaction:
                return function(self)
            await_(transaction.start())
            try:
                result = function(self)
            except Exception as error:
                if not _is_cut_off(error) and not self._driver.is_closed():
                    await_(transaction.rollback())
                raise
            await_(transaction.commit())
            return result
        except BaseException as error:
            # A statement may still be under way, on a server that will never confirm its end.
            if _is_cut_off(error) or (
                not self._driver.is_closed() and self._driver.is_in_transaction()
            ):
                self._driver.terminate()
            raise

    def _fetch(self, text: str, arguments: list[Any], only_first: bool) -> Sequence[Any]:
        rows: Sequence[Any] = await_(self._driver.fetch(text, *arguments))
        return rows[:1] if only_first else rows

    def _change(self, text: str, arguments: list[Any]) -> int:
        count = await_(self._driver.execute(text, *arguments)).rpartition(" ")[2]  # "UPDATE 3"
        return int(count) if count.isdigit() else 0

    def _change_each(self, text: str, arguments: list[list[Any]]) -> None:
        await_(self._driver.executemany(text, arguments))


def _is_cut_off(error: BaseException) -> bool:
    is_of_driver = isinstance(error, OSError | asyncpg.InterfaceError | asyncpg.InternalClientError)
    return is_of_driver or not isinstance(error, Exception)

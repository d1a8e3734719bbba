"""Keyset paging: a page costs the same however deep in a list it is."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Column, ColumnElement, Label, Select, Table, select

from store.database import Reader
from store.database.schema import FileRow

T = TypeVar("T")

_PARENTS = frozenset(("file_id", "source_file_id", "run_id", "batch_id"))


class PageRequest(NamedTuple):
    limit: int
    after: str | int | None  # the sort key of the last row of the page before
    only: Sequence[ColumnElement[bool]] = ()  # what rows must meet for their asker to see them


class RowPage(NamedTuple, Generic[T]):
    rows: Sequence[T]
    last: str | int | None  # None on the last page


def matching(table: Table, org_id: str, filters: Mapping[str, object]) -> Select[*tuple[Any, ...]]:
    """Select an organization's rows. Those of one parent are found by its index.

    SQLite has no statistics, and would as soon go through all of the organization's. A filter that
    is a list matches any of its values.
    """
    is_of_parent = not _PARENTS.isdisjoint(filters)
    query = select(table)
    for name, value in {"org_id": org_id, **filters}.items():
        is_unindexed = is_of_parent and name not in _PARENTS
        column = table.c[name] + "" if is_unindexed else table.c[name]
        query = query.where(column.in_(value) if isinstance(value, list) else column == value)
    return query


def read_page(
    reader: Reader,
    row: type[T],
    query: Select[*tuple[Any, ...]],
    column: Column[Any] | Label[Any],
    page: PageRequest,
    ascending: bool = False,
) -> RowPage[T]:
    if page.after is not None:
        query = query.where(column > page.after if ascending else column < page.after)
    query = query.where(*page.only).order_by(column if ascending else column.desc())
    rows = reader.all(row, query.limit(page.limit + 1))
    if len(rows) <= page.limit:
        return RowPage(rows, None)
    return RowPage(rows[:-1], getattr(rows[-2], column.name))


def merged_page(pages: Sequence[RowPage[FileRow]], limit: int) -> RowPage[FileRow]:
    """Return one page, newest id first, of several that were read from the same place."""
    rows = sorted(
        (row for page in pages for row in page.rows), key=lambda row: row.id, reverse=True
    )
    has_more = len(rows) > limit or any(page.last is not None for page in pages)
    return RowPage(rows[:limit], rows[limit - 1].id if has_more else None)


def count_fitting(sizes: Iterable[int], room: int) -> int:
    """Return how many of the first sizes fit in that room together."""
    return sum(total <= room for total in accumulate(sizes))

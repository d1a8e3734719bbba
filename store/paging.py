"""Keyset paging: a page costs the same however deep in a list it is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, Select

from store.database import Reader, Record


class PageRequest(NamedTuple):
    limit: int
    after: str | int | None  # the sort key of the last row of the page before


class Page(NamedTuple):
    rows: Sequence[Record]
    last: str | int | None  # None on the last page


def read_page(
    reader: Reader,
    query: Select[*tuple[Any, ...]],
    column: Column[Any],
    page: PageRequest,
    ascending: bool = False,
) -> Page:
    if page.after is not None:
        query = query.where(column > page.after if ascending else column < page.after)
    rows = reader.all(query.order_by(column if ascending else column.desc()).limit(page.limit + 1))
    if len(rows) <= page.limit:
        return Page(rows, None)
    return Page(rows[:-1], getattr(rows[-2], column.name))

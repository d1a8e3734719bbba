"""Short ways for a migration to say its columns and indexes."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from alembic import op

_TYPES = {
    "text": sa.Text,
    **dict.fromkeys(("number", "count"), sa.BigInteger),
    **dict.fromkeys(("flag", "off"), sa.Boolean),
    "share": sa.Double,
}
_DEFAULTS: dict[str, Any] = {"count": "0", "off": sa.false()}


def columns(**names_by_type: str) -> list[sa.Column[Any]]:
    """Return columns. A name that ends in a question mark may be null."""
    return [
        sa.Column(
            name.rstrip("?"),
            _TYPES[kind],
            nullable=name.endswith("?"),
            server_default=_DEFAULTS.get(kind),
        )
        for kind, names in names_by_type.items()
        for name in names.split()
    ]


def add_columns(table: str, **names_by_type: str) -> None:
    for column in columns(**names_by_type):
        op.add_column(table, column)


def add_indexes(indexes: Iterable[tuple[str, str, str, str | None]], unique: bool = False) -> None:
    """Add indexes, each given by its name, its table, its columns and its condition."""
    for name, table, names, where in indexes:
        only = sa.text(where) if where else None
        partial: dict[str, Any] = {"sqlite_where": only, "postgresql_where": only} if where else {}
        op.create_index(name, table, names.split(), unique=unique, **partial)

"""Row classes. A class's annotations give its table's columns, and a query's too."""

from collections.abc import Iterable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

import orjson
import sqlalchemy as sa

T = TypeVar("T")


@dataclass_transform()
class Row:
    """The base of row classes, which are dataclasses with their columns in order."""

    def __init_subclass__(cls) -> None:
        dataclass(cls)


class Json(sa.TypeDecorator[Any]):
    """Text on every database: PostgreSQL's own JSON types refuse some strings and reorder keys."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else orjson.dumps(value).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else orjson.loads(value)


class References(NamedTuple):
    column: str


# A mark in `Annotated` is a column's type, its parent, or options for `sa.Column`.
Key = Annotated[T, {"primary_key": True, "autoincrement": False}]
Count = Annotated[int, {"server_default": "0"}]
Flag = Annotated[bool, {"server_default": sa.false()}]
Word = Annotated[str, {"server_default": ""}]
JsonObject = dict[str, Any]
# SQLite numbers only keys of the type INTEGER.
SERIAL = {"type_": sa.BigInteger().with_variant(sa.Integer, "sqlite"), "autoincrement": True}

_COLUMN_TYPES = {
    int: sa.BigInteger,
    float: sa.Double,
    str: sa.Text,
    bool: sa.Boolean,
    bytes: sa.LargeBinary,
}

metadata = sa.MetaData()


def table(name: str, row: type[Row], *more: sa.schema.SchemaItem, **options: Any) -> sa.Table:
    columns = [_column(*each) for each in row.__annotations__.items()]
    return sa.Table(name, metadata, *columns, *more, **options)


def _column(name: str, hint: Any) -> sa.Column[Any]:
    is_optional = get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)
    hint = get_args(hint)[0] if is_optional else hint
    hint, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    is_word = get_origin(hint) is Literal
    kind = Json if Json in marks else sa.Text if is_word else _COLUMN_TYPES.get(hint, Json)
    options: dict[str, Any] = {"type_": kind, "nullable": is_optional}
    options |= {key: mark[key] for mark in marks if isinstance(mark, dict) for key in mark}
    parents = (sa.ForeignKey(mark.column) for mark in marks if isinstance(mark, References))
    return sa.Column(name, *parents, **options)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    only = sa.text(where)
    return sa.Index(name, *columns, unique=unique, sqlite_where=only, postgresql_where=only)


def status_check(table: str, states: Iterable[str]) -> sa.CheckConstraint:
    listed = ", ".join(f"'{state}'" for state in states)
    return sa.CheckConstraint(f"status IN ({listed})", f"{table}_status")


def select_as(row: Any, *tables: sa.FromClause, **others: Any) -> sa.Select[*tuple[Any, ...]]:
    """Select a row class's fields: from `others`, or else from the first table that has each."""
    columns = {column.name: column for each in reversed(tables) for column in each.c}
    columns |= {name: column.label(name) for name, column in others.items()}
    return sa.select(*(columns[name] for name in row.__match_args__)).select_from(tables[0])


def present(value: T | None) -> T:
    """Return the value of a column that cannot be null in the state that its row is in."""
    if value is None:
        raise RuntimeError("A column that must have a value is null.")
    return value

"""Statements that are built once, made ready for the driver itself.

SQLAlchemy spends ten times as long on running a statement as SQLite does on a row by its key. So a
statement that is seen again is compiled to its text and the order of its values, and from then on
goes straight to the driver, which lets 47% more small fragments in. One that is built for a single
use is left to SQLAlchemy.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast
from weakref import WeakKeyDictionary

from sqlalchemy import BindParameter, ClauseElement, Dialect, Executable, String
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import replacement_traverse
from sqlalchemy.types import TypeEngine

Values = Mapping[str, Any]
Convert = Callable[[Any], Any]

LONGEST_LIST = 32  # each length of an IN list has a text of its own
_WORD = re.compile("[a-z_]+")


class Prepared:
    def __init__(self, statement: Executable, dialect: Dialect, sample: Values) -> None:
        compiled = _compile(_with_words_spelt_out(statement, sample), dialect, sample)
        expanded = compiled.construct_expanded_state(dict(sample))
        self.text = expanded.statement
        self._names = list(expanded.positiontup or ())
        lists = {n: parts for n, parts in expanded.parameter_expansion.items() if n in sample}
        self._lists = list(lists.items())
        given = {*sample, *(part for parts in lists.values() for part in parts)}
        self._constants = {n: expanded.parameters[n] for n in self._names if n not in given}
        origins = {part: n for n, parts in expanded.parameter_expansion.items() for part in parts}
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        types = (binds[origins.get(name, name)].type for name in self._names)
        self._to_driver = _by_position(_own(t, dialect).bind_processor(dialect) for t in types)
        columns = getattr(statement, "exported_columns", ())
        self._from_driver = _by_position(
            _own(column.type, dialect).result_processor(dialect, None) for column in columns
        )

    def arguments(self, values: Values) -> list[Any]:
        if self._constants or self._lists:
            values = {**values, **self._constants}
            for name, parts in self._lists:
                values.update(zip(parts, values[name], strict=True))
        arguments = [values[name] for name in self._names]
        for position, convert in self._to_driver:
            arguments[position] = convert(arguments[position])
        return arguments

    def converted(self, row: Iterable[Any]) -> Iterable[Any]:
        if self._from_driver:
            row = list(row)
            for position, convert in self._from_driver:
                if (value := row[position]) is not None:
                    row[position] = convert(value)
        return row


class Statements:
    """Those of one dialect. Each is forgotten with its statement."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._forms = WeakKeyDictionary[Executable, dict[tuple[object, ...], Prepared]]()
        self._list_names = WeakKeyDictionary[Executable, Sequence[str]]()

    def prepared(self, statement: Executable, values: Values) -> Prepared | None:
        forms = self._forms.get(statement)
        if forms is None:
            self._forms[statement] = {}
            return None
        form: tuple[object, ...] = tuple(values)  # an insert's or an update's text goes by these
        if found := forms.get(form):
            return found
        lengths = [len(values[name]) for name in self._lists_of(statement, values)]
        if max(lengths, default=0) > LONGEST_LIST:
            return None
        if (form := (*form, *lengths)) not in forms:
            forms[form] = Prepared(statement, self._dialect, values)
        return forms[form]

    def _lists_of(self, statement: Executable, values: Values) -> Sequence[str]:
        if (names := self._list_names.get(statement)) is None:
            binds = _compile(statement, self._dialect, values).binds
            names = [name for name in values if name in binds and binds[name].expanding]
            self._list_names[statement] = names
        return names


def _with_words_spelt_out(statement: Executable, given: Values) -> Executable:
    """Return a statement with its constant words, such as a status, written into its text."""
    # A status, say. Were it bound, SQLite would plan anew each time, for its partial indexes.

    def spelt_out(element: Any, **_: Any) -> Any:
        if not isinstance(element, BindParameter) or element.key in given or element.required:
            return None
        constants: Any = element.value if element.expanding else [element.value]
        is_words = all(type(each) is str and _WORD.fullmatch(each) for each in constants)
        is_text = isinstance(element.type, String)
        return element.render_literal_execute() if is_text and is_words else None

    return cast(Executable, replacement_traverse(cast(ClauseElement, statement), {}, spelt_out))


def _compile(statement: Executable, dialect: Dialect, values: Values) -> SQLCompiler:
    compiled = cast(ClauseElement, statement).compile(dialect=dialect, column_keys=list(values))
    return cast(SQLCompiler, compiled)


def _own(kind: TypeEngine[Any], dialect: Dialect) -> TypeEngine[Any]:
    return kind.dialect_impl(dialect)


def _by_position(converters: Iterable[Convert | None]) -> list[tuple[int, Convert]]:
    return [(position, each) for position, each in enumerate(converters) if each]

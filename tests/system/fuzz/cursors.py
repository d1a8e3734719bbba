"""Cursors: any text is refused, or gives just the rows after some key, from a real database."""

import base64
from dataclasses import make_dataclass
from functools import cache

import orjson
from sqlalchemy import BigInteger, Column, MetaData, Table, Text, create_engine, select

from api.http.inputs import valid
from api.http.paging import Paged, next_cursor
from fragline.errors import Refusal
from store.database import Reader
from store.database.links import SqliteLink
from store.paging import RowPage, read_page

WORDS = [
    *(b"after:", b"YWZ0ZXI6", b"=", b"-", b"\n", b"\0", b"\xff", b"'", b"9" * 18, b"z" * 64),
    "\N{ARABIC-INDIC DIGIT ONE}".encode(),
]

_LIMIT = 2
_NUMBERS = [0, 1, 9, 10, 2**48, 10**18 - 1]
_TEXTS = ["0192f0c1-7e55-7abc-8def-0123456789ab", "1", "a", "a_b", "scenes", "z" * 64]
_ROWS = Table("rows", MetaData(), Column("number", BigInteger), Column("text", Text))
_LISTS = (
    (Paged.by_number, _ROWS.c.number, _NUMBERS, True),
    (Paged.by_text, _ROWS.c.text, _TEXTS, False),
)


@cache
def _reader():
    connection = create_engine("sqlite://").connect()
    _ROWS.create(connection)
    rows = [{"number": n, "text": text} for n, text in zip(_NUMBERS, _TEXTS, strict=True)]
    connection.execute(_ROWS.insert(), rows)
    return Reader(SqliteLink(connection))


def seeds():
    keys = _NUMBERS + _TEXTS
    cursors = [next_cursor(RowPage([], key)) for key in keys]
    return [each.encode() for each in (*cursors, *(f"after:{key}" for key in keys))]


def check(data):
    """The input is taken as a cursor, and as what one holds."""
    cursors = (data.decode(errors="surrogateescape"), base64.urlsafe_b64encode(data).decode())
    verdicts = [_check_list(cursor, *each) for cursor in cursors for each in _LISTS]
    return any(verdicts)


def _check_list(cursor, ask, column, keys, ascending):
    try:
        asked = ask(valid(Paged, {"cursor": cursor, "limit": _LIMIT}))
    except Refusal as refusal:
        assert [issue["path"] for issue in refusal.issues] == ["cursor"]  # noqa: PT017
        orjson.dumps([refusal.message, refusal.issues])
        assert cursor not in {next_cursor(RowPage([], key)) for key in keys}
        return False
    after = asked.after
    assert type(after) is type(keys[0])
    # SQLite would take more than PostgreSQL does.
    assert 0 <= after < 2**63 if ascending else after.isascii() and after.isprintable()
    assert ask(Paged(cursor=next_cursor(RowPage([], after)), limit=_LIMIT)) == asked
    rest = [k for k in keys if k > after] if ascending else [k for k in keys[::-1] if k < after]
    page = read_page(
        _reader(), make_dataclass("Row", [column.name]), select(column), column, asked, ascending
    )
    assert [getattr(row, column.name) for row in page.rows] == rest[:_LIMIT]
    assert page.last == (rest[_LIMIT - 1] if rest[_LIMIT:] else None)
    return True

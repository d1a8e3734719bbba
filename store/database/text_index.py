"""The index of findings' words: FTS5 on SQLite, and GIN on PostgreSQL.

Words are split and folded here, so that both databases find the same. The index holds only a
short hash of each, which many words share, because FTS5 keeps what is deleted until it is merged.
So it narrows a search down, and the row's own words decide. A finding's day counts as one more
word, so that a page need not read the matches of all time.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Integer, Select, column, func, literal_column, select, table

DAY_MS = 86_400_000
MERGE_ON_SQLITE = "INSERT INTO finding_words(finding_words) VALUES ('optimize')"

_LONGEST_WORD = 100
_KEY_COUNT = 1 << 18
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: each sign is a word
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[^\W_])+")
_TOKENS = f"{{0}}word_keys || ' d' || CAST({{0}}at_ms / {DAY_MS} AS text)"
_ADD = f"INSERT INTO finding_words(rowid, tokens) VALUES (new.id, {_TOKENS.format('new.')})"
_REMOVE = (
    "INSERT INTO finding_words(finding_words, rowid, tokens)"
    f" VALUES ('delete', old.id, {_TOKENS.format('old.')})"
)
_STATEMENTS = {
    "sqlite": (
        "CREATE VIRTUAL TABLE finding_words USING fts5"
        "(tokens, content='', detail=none, columnsize=0, tokenize=ascii)",
        "CREATE TRIGGER finding_added AFTER INSERT ON findings"
        f" WHEN new.word_keys IS NOT NULL BEGIN {_ADD}; END",
        "CREATE TRIGGER finding_deleted AFTER DELETE ON findings"
        f" WHEN old.word_keys IS NOT NULL BEGIN {_REMOVE}; END",
        "CREATE TRIGGER finding_moved AFTER UPDATE OF at_ms ON findings WHEN old.word_keys IS NOT"
        f" NULL AND old.at_ms / {DAY_MS} <> new.at_ms / {DAY_MS} BEGIN {_REMOVE}; {_ADD}; END",
    ),
    "postgresql": (
        "CREATE INDEX finding_words ON findings"
        f" USING gin (to_tsvector('simple', {_TOKENS.format('')}))"
        # Each search reads the list of what is not yet in the index.
        " WITH (gin_pending_list_limit = 256) WHERE word_keys IS NOT NULL",
    ),
}
_FTS = table("finding_words", column("rowid", Integer), column("finding_words"))
_FINDINGS = table("findings", column("id", Integer), column("word_keys")).alias("worded")
_VECTOR: Any = literal_column(f"to_tsvector('simple', {_TOKENS.format('worded.')})")


def create(connection: Connection) -> None:
    for statement in _STATEMENTS[connection.dialect.name]:
        connection.exec_driver_sql(statement)


def drop(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("DROP TABLE IF EXISTS finding_words")


def words_of(text: str) -> list[str]:
    """Return a text's words, each once, without case or accents."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    if not plain.isascii():
        plain = "".join(each for each in plain if unicodedata.category(each)[0] != "M")
    return list(dict.fromkeys(word[:_LONGEST_WORD] for word in _WORD.findall(plain)))


def keys_of(words: list[str]) -> str:
    return " ".join(f"w{zlib.crc32(word.encode()) % _KEY_COUNT}" for word in words)


def ids_with(connection: Connection, words: list[str], days: Iterable[int] = ()) -> Select[int]:
    """Select the ids of the findings that may have all these words: of these days, or of any."""
    is_sqlite = connection.dialect.name == "sqlite"
    both, either = (" AND ", " OR ") if is_sqlite else (" & ", " | ")
    any_day = either.join(f"d{day}" for day in days)
    wanted = both.join([*keys_of(words).split(), *[f"({any_day})"] * bool(any_day)])
    if is_sqlite:
        return select(_FTS.c.rowid).where(_FTS.c.finding_words.op("MATCH")(wanted))
    has_all = _VECTOR.op("@@")(func.to_tsquery(literal_column("'simple'"), wanted))
    return select(_FINDINGS.c.id).where(_FINDINGS.c.word_keys.is_not(None), has_all)

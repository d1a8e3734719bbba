"""The index of findings' words: FTS5 on SQLite, and GIN on PostgreSQL.

Words are split and folded here, so that both databases find the same. The index holds only a
short hash of each, which many words share, because FTS5 keeps what is deleted until it is merged.
So it narrows a search down, and the row's own words decide.
"""

import re
import unicodedata
import zlib
from typing import Any

from sqlalchemy import Connection, Integer, Select, column, func, literal_column, select, table

MERGE_ON_SQLITE = "INSERT INTO finding_words(finding_words) VALUES ('optimize')"

_LONGEST_WORD = 100
_KEY_COUNT = 1 << 18
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: each sign is a word
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[^\W_])+")
_STATEMENTS = {
    "sqlite": (
        "CREATE VIRTUAL TABLE finding_words USING fts5"
        "(word_keys, content='', detail=none, columnsize=0, tokenize=ascii)",
        "CREATE TRIGGER finding_added AFTER INSERT ON findings"
        " WHEN new.word_keys IS NOT NULL BEGIN"
        " INSERT INTO finding_words(rowid, word_keys) VALUES (new.id, new.word_keys); END",
        "CREATE TRIGGER finding_deleted AFTER DELETE ON findings"
        " WHEN old.word_keys IS NOT NULL BEGIN"
        " INSERT INTO finding_words(finding_words, rowid, word_keys)"
        " VALUES ('delete', old.id, old.word_keys); END",
    ),
    "postgresql": (
        "CREATE INDEX finding_words ON findings USING gin (to_tsvector('simple', word_keys))"
        " WHERE word_keys IS NOT NULL",
    ),
}
_FTS = table("finding_words", column("rowid", Integer), column("finding_words"))
_FINDINGS = table("findings", column("id", Integer), column("word_keys")).alias("worded")
_SIMPLE: Any = literal_column("'simple'")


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


def ids_with(connection: Connection, words: list[str]) -> Select[int]:
    """Select the ids of the findings that may have all these words."""
    if connection.dialect.name == "sqlite":
        return select(_FTS.c.rowid).where(_FTS.c.finding_words.op("MATCH")(keys_of(words)))
    wanted = func.plainto_tsquery(_SIMPLE, keys_of(words))
    has_all = func.to_tsvector(_SIMPLE, _FINDINGS.c.word_keys).op("@@")(wanted)
    return select(_FINDINGS.c.id).where(_FINDINGS.c.word_keys.is_not(None), has_all)

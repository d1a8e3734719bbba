"""Cuts words into runs of letters, runs of digits and single signs, wherever Whisper cut them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple


class Word(NamedTuple):
    text: str
    start_ms: int
    end_ms: int


class Match(NamedTuple):
    category: str  # phone, email, card or term
    first: int  # the index of its first word
    last: int  # and of its last


class Token(NamedTuple):
    text: str  # in lower case, with ASCII digits
    word: int

    @property
    def is_sign(self) -> bool:
        return not self.text[0].isalnum()


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.casefold().split())


HESITATIONS = vocabulary("uh uhh um umm uhm er erm ah eh ehm hm hmm mm mhm euh äh ähm")

# In these scripts a name can start or end at any character: they have no spaces, or, as in
# Korean, join particles to it.
_UNSPACED = re.compile("CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|HANGUL|THAI|LAO|KHMER|MYANMAR|TIBETAN")


def tokenize(words: Sequence[Word]) -> list[Token]:
    return [Token(text, index) for index, word in enumerate(words) for text in split(word.text)]


def text_at(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""


@lru_cache(maxsize=16384)
def split(text: str) -> tuple[str, ...]:
    pieces: list[str] = []
    for kind, characters in groupby(unicodedata.normalize("NFKC", text).casefold(), _kind):
        if kind == "letter":
            pieces.append("".join(characters))
        elif kind == "digit":
            pieces.append("".join(str(int(digit)) for digit in characters))
        elif kind == "single":
            pieces.extend(characters)
    return tuple(pieces)


@lru_cache(maxsize=16384)
def _kind(character: str) -> str:
    if character.isdecimal():
        return "digit"
    category = unicodedata.category(character)[0]
    if category in "ZC":
        return "space"
    if category in "LM" and not _UNSPACED.match(unicodedata.name(character, "")):
        return "letter"
    return "single"

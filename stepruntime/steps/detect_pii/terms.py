"""The user's own terms, whatever their case, accents, punctuation and spacing."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

from stepruntime.steps.detect_pii.tokens import HESITATIONS, Match, Token, split

# Letters that Unicode does not take apart into a plain letter and a mark.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "\u0131": "i"}
)
_MAX_STUMBLES = 4  # hesitations and repeated words inside one term


def find_terms(tokens: Sequence[Token], terms: Sequence[str]) -> Iterator[Match]:
    """Yield the terms that start and end with a token, so "Ann" is not in "planning"."""
    wanted = {spelling for term in terms for spelling in _spellings(term)}
    if not wanted:
        return
    prefixes = {term[:length] for term in wanted for length in range(1, len(term) + 1)}
    spoken = [Token(text, token.word) for token in tokens if (text := _fold(token.text))]
    texts = [token.text for token in spoken]
    found: Match | None = None
    for start, text in enumerate(texts):
        if text not in prefixes or (end := _term_end(texts, start, wanted, prefixes)) is None:
            continue
        first, last = spoken[start].word, spoken[end].word
        if found and first <= found.last:
            found = found._replace(last=max(last, found.last))
            continue
        if found:
            yield found
        found = Match("term", first, last)
    if found:
        yield found


def _spellings(term: str) -> set[str]:
    pieces = split(term)
    plain = "".join(map(_fold, pieces))
    spelled_out = "".join("and" if piece == "&" else _fold(piece) for piece in pieces)
    # Whisper often leaves the apostrophe out of a possessive. After a short term, an "s" more
    # likely makes another word.
    endings = ("", "s") if len(plain) > 2 else ("",)
    return {stem + ending for stem in (plain, spelled_out) if stem for ending in endings}


def _term_end(texts: list[str], start: int, wanted: set[str], prefixes: set[str]) -> int | None:
    """Return the last token of the longest term that starts here."""
    heard, end, stumbles = "", None, 0
    for index in range(start, len(texts)):
        text = texts[index]
        if (longer := heard + text) in prefixes:
            heard = longer
        elif stumbles < _MAX_STUMBLES and (text == texts[index - 1] or text in HESITATIONS):
            stumbles += 1
        else:
            break
        if heard in wanted and (heard is longer or text not in HESITATIONS):
            end = index
    return end


@lru_cache(maxsize=16384)
def _fold(text: str) -> str:
    return "".join(
        character
        for character in unicodedata.normalize("NFKD", text).translate(_PLAIN)
        if unicodedata.category(character)[0] in "LNM" and not unicodedata.combining(character)
    )

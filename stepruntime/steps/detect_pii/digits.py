"""Reads the numbers in a transcript as groups of digits, however they were said or written."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from text_to_num import text2num  # type: ignore[import-untyped]

from stepruntime.steps.detect_pii.tokens import Token, text_at, vocabulary

_LANGUAGES = vocabulary("da de en es fr it nl pt")  # those that text2num knows
_MAX_NUMBER_TOKENS = 12
_LINKS = vocabulary("- and et y e und")  # "twenty-three", "treinta y cuatro"
_REPEATS = {"double": 2, "doble": 2, "doppel": 2, "triple": 3, "treble": 3, "quadruple": 4}
_DIGIT_WORDS = dict.fromkeys(("oh", "o", "naught", "nil", "nilo"), "0")
_DIGIT_WORDS |= {"niner": "9", "meia": "6", "uno": "1"} | {
    word: str(digit)
    for words in (
        "零 一 二 三 四 五 六 七 八 九",
        "\u3007 幺 两",
        "ноль один два три четыре пять шесть семь восемь девять",
    )
    for digit, word in enumerate(words.split())
}
# What Whisper writes for a digit that it took for a word.
_SOUND_ALIKES = {"won": "1", "to": "2", "too": "2", "tree": "3", "free": "3", "for": "4"}
_SOUND_ALIKES |= {"fore": "4", "sex": "6", "ate": "8", "nearo": "0", "nero": "0", "hero": "0"}


class Group(NamedTuple):
    digits: str
    first: int  # token indexes
    last: int


def read_groups(tokens: Sequence[Token], language: str) -> Iterator[Group]:
    index = 0
    while index < len(tokens):
        times = _REPEATS.get(tokens[index].text, 1)
        start = index if times == 1 else index + 1 + (text_at(tokens, index + 1) == "-")
        group = _group_at(tokens, start, language)
        if group is None:
            index += 1
            continue
        yield Group(group.digits[0] * (times - 1) + group.digits, index, group.last)
        index = group.last + 1


def sounds_like(text: str) -> str | None:
    return _SOUND_ALIKES.get(text)


def is_number_word(text: str) -> bool:
    return text in _DIGIT_WORDS or _value(text, "en") is not None


def _group_at(tokens: Sequence[Token], index: int, language: str) -> Group | None:
    text = text_at(tokens, index)
    if not text:
        return None
    if text.isdecimal():
        return Group(text, index, index)
    # People switch to English for numbers, and a detected language can be wrong.
    for tongue in (language, "en"):
        if tongue in _LANGUAGES and (value := _value(text, tongue)) is not None:
            return _longest_number(tokens, index, tongue) if value else Group("0", index, index)
    return Group(_DIGIT_WORDS[text], index, index) if text in _DIGIT_WORDS else None


def _longest_number(tokens: Sequence[Token], first: int, language: str) -> Group:
    # text2num's own search takes quadratic time on a run of numbers, so it gets one at a time.
    phrase = tokens[first].text
    group = Group(str(_value(phrase, language)), first, first)
    for index in range(first + 1, min(len(tokens), first + _MAX_NUMBER_TOKENS)):
        text = tokens[index].text
        if text != "-":
            phrase += " " + text
        if text in _LINKS:
            continue
        value = _value(phrase, language)
        if value is None:
            break
        # In "eight hundred five five five" the first five starts the next group.
        if group.digits.endswith("00") and _is_digit(text, language) and index == group.last + 1:
            following = text_at(tokens, index + 1)
            if following in _DIGIT_WORDS or _is_digit(following, language):
                break
        group = Group(str(value), first, index)
    return group


def _is_digit(text: str, language: str) -> bool:
    return _value(text, language) in range(10)


@lru_cache(maxsize=16384)
def _value(phrase: str, language: str) -> int | None:
    if len(phrase) > 200 or not phrase[:1].isalpha():
        return None
    try:
        return int(text2num(phrase, language))
    except ValueError:
        return None

"""E-mail addresses, written ("jo@example.com") or said ("jo at example dot com")."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from stepruntime.steps.detect_pii.digits import is_number_word
from stepruntime.steps.detect_pii.tokens import HESITATIONS, Match, Token, text_at, vocabulary

_AT = vocabulary("at arroba arobase arrobase chiocciola apenstaartje ät собака małpa")
_DOTS = vocabulary(". dot period point punto ponto punkt punt точка kropka")
_JOINERS = _DOTS | vocabulary(
    "_ - + underscore dash hyphen minus plus tiret guion guión bajo unterstrich bindestrich"
)
_ENDINGS = vocabulary(
    "com org net edu gov mil int info biz io co ai app dev eu uk ca au nz ie de fr es nl ch pt br"
    " mx ar ru pl se dk fi jp cn kr za xyz"
)
# Endings that are also words: they count only after a spoken dot, or in a written address.
_WORD_ENDINGS = vocabulary("me us in it be at no tv email online tech cloud calm con comm")
_PROVIDERS = vocabulary("gmail googlemail hotmail outlook yahoo icloud aol protonmail gmx")
_CUES = vocabulary("email emails mail address correo courriel adresse")
_CUE_PAIRS = {
    *product(("reach", "contact"), ("me", "us", "him", "her", "them")),
    *product(("send",), ("it", "them", "that", "me", "us")),
}
# No other word sounds like these, so they end an address even if the dot was misheard.
_SURE_ENDINGS = vocabulary("com org edu gov")
# These are talk around an address, not the name in it.
_TALK = vocabulary(
    "is was are be it its that this me us him her them you we the to and or of on at in for from"
    " with my your our his their email mail address contact write reach use try send please look"
    " looking looked online available more out found up here down website site"
)
_MAX_PART_TOKENS = 128  # a name has at most 64 characters, and spelling puts a sign after each
_MAX_DOMAIN_WORDS = 4  # "big red truck company dot com"
_CUE_TOKENS = 12


def find_emails(tokens: Sequence[Token]) -> Iterator[Match]:
    spoken = [token for token in tokens if token.text not in HESITATIONS and token.text != ","]
    done = -1
    for index, token in enumerate(spoken):
        if index <= done:
            continue
        find = _around_at if token.text == "@" or token.text in _AT else _without_at
        if found := find(spoken, index, done + 1):
            start, done = found
            yield Match("email", spoken[start].word, spoken[done].word)


def _around_at(tokens: Sequence[Token], at: int, floor: int) -> tuple[int, int] | None:
    end = _domain_end(tokens, at)
    if end is None:
        return None
    start = _name_start(tokens, at, floor)
    # Without a name it is a web site, unless Whisper lost the "at" of an announced address.
    is_address = start < at or tokens[at].text == "@" or _is_announced(tokens, at)
    return (start, end) if is_address else None


def _without_at(tokens: Sequence[Token], label: int, floor: int) -> tuple[int, int] | None:
    # Whisper runs the "at" into a word ("joatgmail.com"), or writes "and" for it.
    end = label
    while text_at(tokens, end + 1) in (".", "dot") and text_at(tokens, end + 2) in _ENDINGS:
        end += 2
        if end - label > _MAX_DOMAIN_WORDS:
            break
    if end == label or tokens[label].is_sign:
        return None
    # If it is only part of a name, as in "jo.ca at example.org", the "at" finds all of it.
    if text_at(tokens, end + 1) in ("@", "at") and _domain_end(tokens, end + 1) is not None:
        return None
    text = tokens[label].text
    at = label - 1 if label > floor and tokens[label - 1].text == "and" else label
    start = _name_start(tokens, at, floor)
    has_provider = text.endswith(tuple(_PROVIDERS)) and (start < at or text not in _PROVIDERS)
    return (start, end) if has_provider or _is_announced(tokens, label) else None


def _domain_end(tokens: Sequence[Token], at: int) -> int | None:
    written = tokens[at].text == "@"
    end, loose_words = None, 0
    for index in range(at + 1, min(len(tokens), at + _MAX_PART_TOKENS)):
        text, before = tokens[index].text, tokens[index - 1].text
        if text in _JOINERS:
            continue
        if tokens[index].is_sign or (text in _AT and before not in _DOTS):
            break
        if before in _DOTS and index > at + 2 and (last := _ending(tokens, index, written)):
            end = last
        elif (written or text in _PROVIDERS) if index == at + 1 else text in _SURE_ENDINGS:
            end = index
        elif before == "." and _ends_sentence(tokens, index - 1) and len(text) > 1:
            break
        elif before not in _JOINERS and len(text) > 1:
            loose_words += 1
            if loose_words > _MAX_DOMAIN_WORDS or (end or 0) > at + 1:
                break
    return end


def _ending(tokens: Sequence[Token], index: int, written: bool) -> int | None:
    """Return the last token of a top-level domain that starts here, after a dot."""
    text, dot = tokens[index].text, tokens[index - 1].text
    if text in _ENDINGS:
        return index
    if dot == "dot" or (dot == "." and not _ends_sentence(tokens, index - 1)):
        if text.isalpha() and len(text) > 1 and (written or dot == "dot" or text in _WORD_ENDINGS):
            return index
    elif dot != "." and text in _WORD_ENDINGS:
        return index
    spelled = ""
    last = None
    for ahead in range(index, min(len(tokens), index + 7)):
        if len(tokens[ahead].text) > 1:
            break
        spelled += tokens[ahead].text.strip(".-")
        if spelled in _ENDINGS:
            last = ahead
    return last


def _ends_sentence(tokens: Sequence[Token], dot: int) -> bool:
    # A full stop hangs on the word before it, while Whisper starts a word with a domain's dot.
    return tokens[dot - 1].word == tokens[dot].word != tokens[dot + 1].word


def _name_start(tokens: Sequence[Token], at: int, floor: int) -> int:
    # A joiner may be left unsaid or be misheard ("Sarah Nash Lee"), so words are taken on trust.
    start, loose_words = at, 1 if tokens[at].text == "@" else 3
    for index in range(at - 1, max(floor, at - _MAX_PART_TOKENS) - 1, -1):
        token, after = tokens[index], tokens[index + 1]
        if token.text == "." and index < at - 1 and _ends_sentence(tokens, index):
            if len(text_at(tokens, index - 1)) > 1 and loose_words < 2:
                break
        elif token.text in _JOINERS:
            continue
        elif token.is_sign or text_at(tokens, index - 1) in ("'", "\u2019"):
            break
        elif after.text in _JOINERS and not (after.text == "." and token.text in _TALK):
            start, loose_words = index, min(loose_words - 2, 1)
        elif token.text in _TALK and after.text != "@":
            break
        elif len(token.text) == 1 or token.text.isdigit() or is_number_word(token.text):
            start = index
        elif loose_words > 0:
            start, loose_words = index, loose_words - 1
        else:
            break
    return start


def _is_announced(tokens: Sequence[Token], at: int) -> bool:
    before = [token.text for token in tokens[max(0, at - _CUE_TOKENS) : at]]
    return not (_CUES.isdisjoint(before) and _CUE_PAIRS.isdisjoint(pairwise(before)))

"""E-mail addresses, written ("jo@example.com") or said ("jo at example dot com")."""

from collections.abc import Iterator, Sequence

from stepruntime.pii.digits import is_number_word
from stepruntime.pii.tokens import HESITATIONS, Match, Token, text_at, vocabulary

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
# These are talk around an address, not the name in it.
_TALK = vocabulary(
    "is was are be it its that this me us him her them you we the to and or of on at in for from"
    " with my your our his their email mail address contact write reach use try send please look"
    " looking looked online available more out found up here website site"
)
_MAX_PART_TOKENS = 128  # a name has at most 64 characters, and spelling puts a sign after each
_MAX_DOMAIN_WORDS = 4  # "big red truck company dot com"
_CUE_TOKENS = 12


def find_emails(tokens: Sequence[Token]) -> Iterator[Match]:
    spoken = [token for token in tokens if token.text not in HESITATIONS and token.text != ","]
    done = -1
    for index, token in enumerate(spoken):
        if index <= done or (token.text != "@" and token.text not in _AT):
            continue
        end = _domain_end(spoken, index)
        if end is None:
            continue
        start = _name_start(spoken, index, done + 1)
        # Without a name it is a web site, unless Whisper lost the "at" of an announced address.
        if start < index or token.text == "@" or _is_announced(spoken, index):
            yield Match("email", spoken[start].word, spoken[end].word)
            done = end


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
        elif index == at + 1 and (written or text in _PROVIDERS):
            end = index
        elif before == "." and _ends_sentence(tokens, index - 1) and len(text) > 1:
            break
        elif before not in _JOINERS and len(text) > 1:
            loose_words += 1
            if loose_words > _MAX_DOMAIN_WORDS or (end or 0) > at + 1:
                break
    return end


def _ending(tokens: Sequence[Token], index: int, written: bool) -> int | None:
    """The last token of a top-level domain that starts here, after a dot."""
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
    """A full stop hangs on the word before it, while Whisper starts a word with a domain's dot."""
    return tokens[dot - 1].word == tokens[dot].word != tokens[dot + 1].word


def _name_start(tokens: Sequence[Token], at: int, floor: int) -> int:
    # A name said as "john smith" has no joiner, so one more word is taken on trust.
    start, loose_words = at, 1 if tokens[at].text == "@" else 2
    for index in range(at - 1, max(floor, at - _MAX_PART_TOKENS) - 1, -1):
        token, after = tokens[index], tokens[index + 1]
        if token.text == "." and index < at - 1 and _ends_sentence(tokens, index):
            if len(text_at(tokens, index - 1)) > 1 and loose_words < 1:
                break
        elif token.text in _JOINERS:
            continue
        elif token.is_sign or text_at(tokens, index - 1) in ("'", "\u2019"):
            break
        elif after.text in _JOINERS and not (after.text == "." and token.text in _TALK):
            start, loose_words = index, min(loose_words - 1, 1)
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
    return any(token.text in _CUES for token in tokens[max(0, at - _CUE_TOKENS) : at])

"""Phone and card numbers: runs of dictated digits.

A check digit or a numbering plan only ever chooses between the two categories. It never
clears a run, since one misheard digit would then leak all the others.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate

import phonenumbers
from stdnum import luhn

from stepruntime.steps.detect_pii.digits import Group, is_number_word, read_groups, sounds_like
from stepruntime.steps.detect_pii.ordinary import CURRENCIES, UNITS, is_ordinary
from stepruntime.steps.detect_pii.tokens import HESITATIONS, Match, Token, Word, text_at, vocabulary

_MIN_DIGITS = 7
_MIN_ANNOUNCED_DIGITS = 6
_MIN_CARD_DIGITS = 13
_MAX_CARD_DIGITS = 19
_MAX_PHONE_DIGITS = 15
_MAX_PAUSE_MS = 8000
_MAX_GAP_TOKENS = 12
_MAX_STRAY_WORDS = 2
_MAX_GARBLED_WORDS = 8
MAX_GARBLED_MS = 4000  # between two parts of a number, in which Whisper wrote no digit
_CUE_TOKENS = 10

_FILLERS = HESITATIONS | vocabulary(
    "and then dash hyphen space dot slash okay ok yes yeah yep right so like sorry wait it that"
    " s is i m mean you know followed by next extension ext x area code et puis und dann y e の"
)
_PLUS = vocabulary("+ plus más mais più")
_CARD_CUES = vocabulary(
    "card visa mastercard amex credit debit charge carte karte tarjeta cartão carta"
)
_CUES = _CARD_CUES | vocabulary(
    "phone telephone number call dial text cell mobile fax whatsapp reach numéro téléphone"
    " nummer telefonnummer telefon número teléfono telefone numero telefono telefoonnummer"
)
_EXPIRY = _FILLERS | vocabulary(
    "expires expiry expiring expiration exp date valid until through thru the with an a of in on"
    " security cvv cvc january february march april may june july august september october"
    " november december"
)

Run = list[Group]


def find_numbers(
    words: Sequence[Word], tokens: Sequence[Token], categories: Collection[str], language: str
) -> Iterator[Match]:
    groups = (group for group in read_groups(tokens, language) if not _is_measure(tokens, group))
    runs = _mend(words, tokens, _runs(words, tokens, groups))
    done = -1
    for index, run in enumerate(runs):
        if sum(len(group.digits) for group in run) < _MIN_ANNOUNCED_DIGITS:
            continue
        first = run[0].first
        has_plus = text_at(tokens, first - 1) in _PLUS
        before = {token.text for token in tokens[max(0, first - _CUE_TOKENS) : first]}
        if not _is_private(tokens, run, announced=has_plus or bool(before & _CUES)):
            continue
        readings = _readings([group.digits for group in run], has_plus, bool(before & _CARD_CUES))
        category = next((reading for reading in readings if reading in categories), None)
        if category is None:
            continue
        last = run[-1].last
        if category == "card":
            last = _expiry_end(tokens, last, runs[index + 1 : index + 4])
        first = first - 1 if has_plus else _misheard_start(tokens, first, done + 1)
        yield Match(category, tokens[first].word, tokens[last].word)
        done = last


def _is_measure(tokens: Sequence[Token], group: Group) -> bool:
    """Return a price, a time of day, or a number with its unit."""
    before, after = text_at(tokens, group.first - 1), text_at(tokens, group.last + 1)
    if before in CURRENCIES:
        return True
    if len(group.digits) <= 2 and (
        (before == ":" and text_at(tokens, group.first - 2).isdecimal())
        or (after == ":" and text_at(tokens, group.last + 2).isdecimal())
    ):
        return True
    # After a hyphen or with a leading zero it ends a number: "555-0132 days, 555-0199 nights".
    return after in UNITS and before != "-" and group.digits[0] != "0"


def _between(
    words: Sequence[Word], tokens: Sequence[Token], left: Group, right: Group
) -> list[str] | None:
    """Return the words between two groups, bar fillers, or None if they are too far apart."""
    pause_ms = _pause_ms(words, tokens, left, right)
    if pause_ms > _MAX_PAUSE_MS or right.first - left.last > _MAX_GAP_TOKENS:
        return None
    gap = tokens[left.last + 1 : right.first]
    if any(token.text in UNITS or token.text in _PLUS for token in gap):
        return None
    return [token.text for token in gap if not token.is_sign and token.text not in _FILLERS]


def _runs(words: Sequence[Word], tokens: Sequence[Token], groups: Iterable[Group]) -> list[Run]:
    runs: list[Run] = []
    for group in groups:
        if runs and _between(words, tokens, runs[-1][-1], group) == []:
            runs[-1].append(group)
        else:
            runs.append([group])
    return runs


def _mend(words: Sequence[Word], tokens: Sequence[Token], runs: list[Run]) -> list[Run]:
    """Join runs across a few words, where digits were misheard or the speaker broke off."""
    mended: list[Run] = []
    for run in runs:
        left = mended[-1] if mended else None
        stray = left and _between(words, tokens, left[-1], run[0])
        if left and stray and _belong_together(words, tokens, left, run, len(stray)):
            if len(stray) == 1 and len(left[-1].digits) == len(run[0].digits) == 1:
                left.append(Group("0", left[-1].last + 1, run[0].first - 1))
            left.extend(run)
        else:
            mended.append(run)
    for run in mended:
        if _is_spelled(run[:3]) and (digit := sounds_like(text_at(tokens, run[0].first - 1))):
            run.insert(0, Group(digit, run[0].first - 1, run[0].first - 1))
        if _is_spelled(run[-3:]) and (digit := sounds_like(text_at(tokens, run[-1].last + 1))):
            run.append(Group(digit, run[-1].last + 1, run[-1].last + 1))
    return mended


def _belong_together(
    words: Sequence[Word], tokens: Sequence[Token], left: Run, right: Run, stray_count: int
) -> bool:
    if not (_is_dictated(left[-3:]) or _is_dictated(right[:3])):
        return False
    # Across more, only a part that is too short to be muted by itself. Whole ones stay two matches.
    ends = (left[-_MIN_DIGITS:], right[:_MIN_DIGITS])  # no more can matter, and a run may be long
    fewest = min(sum(len(group.digits) for group in run) for run in ends)
    is_near = _pause_ms(words, tokens, left[-1], right[0]) <= MAX_GARBLED_MS
    is_garbled = is_near and stray_count <= _MAX_GARBLED_WORDS and 3 <= fewest < _MIN_DIGITS
    return stray_count <= _MAX_STRAY_WORDS or is_garbled


def _pause_ms(words: Sequence[Word], tokens: Sequence[Token], left: Group, right: Group) -> int:
    return words[tokens[right.first].word].start_ms - words[tokens[left.last].word].end_ms


def _is_spelled(groups: Run) -> bool:
    return len(groups) == 3 and all(len(group.digits) == 1 for group in groups)


def _is_dictated(groups: Run) -> bool:
    digits = [group.digits for group in groups]
    blocks = sum(len(block) >= 3 for block in digits)
    return _is_spelled(groups) or (blocks >= 2 and not is_ordinary(digits, ""))


def _is_private(tokens: Sequence[Token], run: Run, announced: bool) -> bool:
    groups = [group.digits for group in run]
    count = sum(map(len, groups))
    if announced and count >= _MIN_DIGITS:
        return True
    # Whisper often loses one digit of those that are said one by one.
    is_spelled = count == len(groups)
    if count < (_MIN_ANNOUNCED_DIGITS if announced or is_spelled else _MIN_DIGITS):
        return False
    return not is_ordinary(groups, _as_written(tokens[run[0].first : run[-1].last + 1]))


def _as_written(tokens: Sequence[Token]) -> str:
    # An amount's comma starts a word of Whisper's. One that ends a word is a pause.
    pieces = [tokens[0].text]
    for before, token, after in zip(tokens, tokens[1:], [*tokens[2:], tokens[-1]], strict=False):
        pieces.append(
            token.text + " " * (token.is_sign and before.word == token.word != after.word)
        )
    return "".join(pieces)


def _misheard_start(tokens: Sequence[Token], first: int, floor: int) -> int:
    """Take in digits that were written as other words, as in "486 for 348 0981"."""
    start = first
    for index in range(first - 1, max(floor, first - _MAX_GAP_TOKENS) - 1, -1):
        text = tokens[index].text
        if sounds_like(text) or text.isdecimal() or is_number_word(text):
            start = index
        elif text not in ("-", ",", "or"):  # "zero" comes out as "nil or"
            break
    return start


def _readings(groups: list[str], has_plus: bool, card_announced: bool) -> tuple[str, ...]:
    """Return the categories that the digits could have, the likeliest first."""
    digits = "".join(groups)
    if len(digits) < _MIN_CARD_DIGITS:
        return ("card", "phone") if card_announced else ("phone",)
    if len(digits) <= _MAX_PHONE_DIGITS + 2 and (has_plus or digits[0] == "0"):
        return ("phone", "card") if card_announced else ("phone",)
    if len(digits) in (15, 16) and luhn.is_valid(digits):
        return ("card",)
    if not card_announced and (has_plus or digits[0] == "0" or _starts_with_phone(groups)):
        return ("phone", "card")
    return ("card", "phone")


def _starts_with_phone(groups: list[str]) -> bool:
    """Return whether it is one long phone number, or a North American one and then another."""
    if [len(group) for group in groups[:3]] == [4, 4, 4]:
        return False
    digits = "".join(groups)
    if len(digits) < _MAX_PHONE_DIGITS:
        return not luhn.is_valid(digits) or _is_phone("+" + digits)
    heads = accumulate(groups[:11])
    return len(digits) > _MAX_CARD_DIGITS and any(
        len(head) in (10, 11) and _is_phone(head) for head in heads
    )


def _is_phone(number: str) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, "US"))
    except phonenumbers.NumberParseException:
        return False


def _expiry_end(tokens: Sequence[Token], last: int, following: list[Run]) -> int:
    """Take in the expiry date and the security code after a card's number."""
    for run in following:
        if run[0].first - last > _MAX_GAP_TOKENS or len(run) > 8:
            break
        if not all(
            token.is_sign or token.text in _EXPIRY for token in tokens[last + 1 : run[0].first]
        ):
            break
        last = run[-1].last
    return last

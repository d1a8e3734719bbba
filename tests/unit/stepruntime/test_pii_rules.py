"""In these sentences [brackets] mark a match, and | a cut that Whisper makes inside a word."""

import cProfile
import re

import pytest

from stepruntime.steps.detect_pii.job import find_pii
from stepruntime.steps.detect_pii.tokens import Match, Word

pytestmark = pytest.mark.embedded_only

ALL = ("phone", "email", "card")


def spoken(text):
    pieces = re.split(r"[ |]", text)
    return [Word(piece.strip("[]"), n * 400, n * 400 + 300) for n, piece in enumerate(pieces)]


def check(text, category=None, *, categories=ALL, terms=(), language="en"):
    pieces = re.split(r"[ |]", text)
    firsts = [n for n, piece in enumerate(pieces) if piece.startswith("[")]
    lasts = [n for n, piece in enumerate(pieces) if piece.endswith("]")]
    expected = [Match(category, *span) for span in zip(firsts, lasts, strict=True)]
    assert find_pii(spoken(text), categories, terms, language) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Call me at [415|-555|-0132.] Thanks.",
        "It is [(415) 555|-0132] today",
        "try [4155550132] later",
        "try [415|.555|.0132] later",
        "try [4|,155|,550|,132] later",
        "try [555|-0132] later",
        "try [four one five, double five five, oh one three two] later",
        "try [one eight hundred five five five oh one ninety nine] later",
        "try [eight hundred, triple five, twenty-three twenty three] later",
        "try [plus forty four twenty seventy nine forty six oh nine five eight] later",
        "try [+44 20 7946 0958] later",
        "try [0049 30 9018 20123] later",
        "try [415, um, 555, and then, uh, 0132] later",
        "try [415 555 555 0132] later",
        "try [four one five five hive five oh one three two] later",
        "try [five five five oh one three too] later",
        "try [415|-555|-0132, 212|-555|-0199] later",
        "try [415|-555|-0132] days",
        "my number is [123|-4567] okay",
        "my number is [555|-013] okay",
        "Right list now, [294, 765, 401,] thank you",
        "Try [4|-7|-8|-6|-1|-9.] Thank you",
        "Write this down [to 9476541.] Thank you",
        "call me on [zero to zero, double to zero nine, zero three, zero seven.] Thanks",
        "right this time, [nearo 2, nearo, um, 5 6 1 1, um, 5 9 7 1.] Thanks",
        "write list out [486 for 348 to 0981 2336] thank you",
        "Try [nilo 2 nilo, double 6, 1 nilo, time 7 nilo 7.] Thank you",
        "Try [nil or two nil or double six one nil or nine seven nil or seven.] Thank you",
        "try [٠٥٠١٢٣٤٥٦٧] later",
    ],
)
def test_phone_numbers(text):
    check(text, "phone")


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("fr", "c'est le [zéro six douze quatre-vingt-dix-sept soixante et onze trente] merci"),
        ("de", "unter [null eins sieben zwo dreiundzwanzig vier fünf acht] bitte"),
        ("es", "es el [seis uno dos treinta y cuatro cero nueve ochenta] gracias"),
        ("zh", "电话|是|[一三八|零零|一三|八零零零]|谢谢"),
        ("sw", "ni [0712 345 678] asante"),
        (None, "try [five five five oh one three two] later"),
    ],
)
def test_phone_numbers_in_other_languages(language, text):
    check(text, "phone", language=language)


@pytest.mark.parametrize(
    "text",
    [
        "use [4111 1111 1111 1111] please",
        "use [4111|-1111|-1111|-1112] please",
        "use [4111 1111 111 1111] please",
        "Please charge I'm [463, I'm 076, I'm 682, 8081.] Thank you",
        "Please charge [5|-1|-2|-88|-4|-57|-3|-31.] Thank you",
        "use [3782 822463 10005] please",
        "use [4242 4242 4242 4242 4242] please",
        "use [forty two forty two, forty two forty two, 4242, um, four two four two] please",
        "use [4111 1111 1111 1111 12|/27] please",
        "use [4111 1111 1111 1111, expires March 2027, security code 123.] Thanks",
    ],
)
def test_card_numbers(text):
    check(text, "card")


@pytest.mark.parametrize(
    "text",
    [
        "write to [john|.smith|@example|.com.] It works",
        "write to [john dot smith at example dot com] please",
        "write to [john|.smith at example|.com] please",
        "write to [John Smith at big red trucks dot co dot uk] please",
        "it is [j, s, m, i, t, h, at example dot c o m] please",
        "it is [J|-S|-M|-I|-T|-H at example|.org] please",
        "it is [mary underscore jones eighty four at gmail] please",
        "it is [jo, um, at, uh, example dot net] please",
        "email me [at john|.smith|.example|.com] please",
        "write this down, [john|.smithatgmail|.com.] Thank you",
        "My email address is [tomatiyahu|.co|.uk] Thank you",
        "My email address is [David1984athotmail|.com.] Thank you",
        "you can reach me [at saratashliatexample|.org.] Thank you",
        "please send it to [linda|.turboo|.outlook|.com.] Thank you",
        "Write this down [info and outlook|.com.] Thank you",
        "you can reach me at [Sarah Nash Lee at acmecorp|.net.] Thank you",
        "reach me at [support team at State University, not EDU] and you",
        "it is [a|.org|.ca at stateUniversity|.edu.] Thank you",
        "es [juan punto perez arroba ejemplo punto es] gracias",
    ],
)
def test_email_addresses(text):
    check(text, "email")


@pytest.mark.parametrize(
    "text",
    [
        "in 2019, 2020 and 2023 it rained",
        "the war of 1939|-1945 ended",
        "from nineteen eighty four, nineteen eighty five",
        "on 12|/03|/2024 at 10|:30, 11|:45 and 12|:15",
        "on 2024|-03|-12 we left",
        "it costs $1|,299|,000 or $1|,250|.99",
        "about 2|,500|,000 people, or three million five hundred thousand",
        "the city has 8|,336|,817 residents",
        "we went 65 miles an hour, 70 miles an hour, then 110 km",
        "one, two, three, four, five, six, seven, eight, go",
        "10, 9, 8, 7, 6, 5, 4, 3, 2, 1",
        "between 1500 and 3000 of them",
        "pi is 3|.14159265 or so",
        "we met at noon. It was late",
        "look at example|.com for more",
        "go to outlook|.com and sign in",
        "the forecast is on weather|.com today",
        "from 1500 to 3000 of them",
        "it has 294|,765|,401 rows",
        "they won two nil, then three nil",
        "we are at the point in time",
    ],
)
def test_ordinary_talk_is_no_match(text):
    check(text)


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("John Smith", "ask [JOHN, um, smith's] friend, not John"),
        ("Mary Ann Lee", "ask [Mary Ann Ann Lee] now"),
        ("José Müller", "ask [Jose Muller.] Or [José Mü|ller]"),
        ("O'Brien-Smith", "the [O|'Brien Smiths] left"),
        ("Ann", "planning with [Ann] and Anna"),
        ("AT&T", "with [AT and T] or [AT|&T]"),
        ("田中", "これは|[田|中さん]|です"),
        ("김철수", "저는 [김철수입니다]"),
        ("a.*z", "from a to z, abcz"),
        ("(", "nothing ( here"),
    ],
)
def test_terms(term, text):
    check(text, "term", categories=(), terms=[term])


def test_only_the_categories_asked_for_are_found():
    check("use 4111 1111 1111 1111 or try it on [415|-555|-0132]", "phone", categories=["phone"])
    check("try 415|-555|-0132 or jo|@example|.com", categories=["card"])


def test_digits_that_could_be_either_are_found_under_both():
    for category in ("phone", "card"):
        check("use [4111 1111 1111 1111, 415|-555|-0132] now", category, categories=[category])


def test_a_pause_joins_groups_and_a_long_silence_parts_them():
    def after(pause_ms):
        return find_pii([Word("555", 0, 0), Word("0132", pause_ms, pause_ms)], ALL, (), "en")

    assert after(4000) == [Match("phone", 0, 1)]
    assert after(60_000) == []


@pytest.mark.parametrize(
    "text", ["7", "one two five x", "a at", "a dot b @", "a dot com", "1 to", "9" * 5000]
)
def test_work_is_linear_in_hostile_transcripts(text):
    terms = [f"a at a {n}" for n in range(256)]

    def call_count(repeats):
        words = spoken(" ".join([text] * repeats))
        with cProfile.Profile() as profile:
            find_pii(words, ALL, terms, "en")
        return sum(each.callcount for each in profile.getstats())

    assert call_count(4000) < 9 * call_count(500)

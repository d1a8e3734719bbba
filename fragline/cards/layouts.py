"""How each make names its recordings. To know another, add a row and a line in cards.md."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Kind = Literal["normal", "parking", "manual", "event"]
KINDS: tuple[Kind, ...] = ("normal", "parking", "manual", "event")  # the one that says most is last


class Layout(NamedTuple):
    make: str
    # Matches a path's end, up to the suffix, in any case. Its groups are `camera`, `kind`,
    # `counter`, and `time`, whose digits are read by `time_format`.
    regex: str
    cameras: Mapping[str, str] = {}  # by the group's text in lower case, or else `CAMERA_WORDS`
    kinds: Mapping[str, Kind] = {}  # likewise. A folder in `KIND_WORDS` counts as well.
    time_format: str = "%Y%m%d%H%M%S"
    is_a_card: bool = True  # so what is not marked otherwise is `normal`
    is_utc: bool = False


def _words(**meanings: str) -> dict[str, str]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


def _kinds(**meanings: str) -> dict[str, Kind]:
    return {word: kind for kind in KINDS for word in meanings.get(kind, "").split()}


CAMERA_WORDS = _words(front="f front", rear="r b rear back", cabin="i cabin interior inside")
KIND_WORDS = _kinds(
    normal="n no normal movie record cont_rec recentclips",
    parking="p pa parking park lapse parking_rec motion_timelapse_rec",
    manual="m manual manual_rec savedclips",
    event="e ev evt event events emergency ro protected evt_rec sos_rec sentryclips",
)
GOPRO_CHAPTER = r"G(?:[HXSP](?P<chapter>\d\d)|OPR)(?P<number>\d{4})"

_DATE = r"(?:19|20)\d\d[-_.]?\d\d[-_.]?\d\d"
_DATE_AND_TIME = rf"{_DATE}[-_ T]?\d\d[-_.:]?\d\d[-_.:]?\d\d"

LAYOUTS = (
    Layout(
        "Viofo",
        r"(?P<time>\d{4}_\d{4}_\d{6}|\d{14})(?:_(?P<counter>\d{3,8}))?"
        r"(?:_?(?P<kind>[PE])(?=[FRIT]))?(?:_?(?P<camera>[FRIT])|(?<=_\d{6}))",
        {"": "front", "t": "telephoto"},
    ),
    Layout(
        "Vantrue",
        r"(?P<time>\d{8}_\d{6})_(?P<counter>\d{4,5})_(?P<kind>[NEPT])_(?P<camera>[A-D])",
        {"a": "front", "b": "cabin", "c": "rear"},
        _kinds(normal="t"),
    ),
    Layout(
        "Thinkware",
        rf"(?P<kind>REC|EVT|PAK|MOT|TIM|MAN|SOS)_(?P<time>{_DATE_AND_TIME})_(?P<camera>[A-Z]+)",
        kinds=_kinds(normal="rec", parking="pak mot tim", manual="man", event="sos"),
    ),
    Layout(
        "BlackVue",
        r"(?P<time>\d{8}_\d{6})_(?P<kind>[A-Z])(?P<camera>[FRIO])[LS]?",
        {"o": "optional"},
        _kinds(event="i o a t b r x g d l y f"),
    ),
    Layout(
        "70mai",
        r"(?P<kind>NO|EV|PA|LA)(?P<time>\d{8}-\d{6})-(?P<counter>\d{6})(?P<camera>[A-Z]?)",
        {"": "front"},
        _kinds(parking="la"),
    ),
    Layout(
        "Nextbase",
        r"(?P<time>\d{6}_\d{6})_(?P<counter>\d{3})_(?P<camera>[FRB])[HL]",
        time_format="%y%m%d%H%M%S",
    ),
    Layout(
        "Tesla",
        r"(?P<time>\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d)-(?P<camera>front|back|(?:left|right)_[a-z]+)",
    ),
    Layout("GoPro", GOPRO_CHAPTER),
    Layout("Pixel", r"PXL_(?P<time>\d{8}_\d{6})\d{3}[^/]*", is_a_card=False, is_utc=True),
    Layout("", rf"[^/]*?(?<!\d)(?P<time>{_DATE_AND_TIME})(?!\d)[^/]*", is_a_card=False),
)

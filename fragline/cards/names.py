"""Reads a recording's path: by a user's pattern, or by the first layout that fits."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from fragline.cards.layouts import CAMERA_WORDS, KIND_WORDS, KINDS, LAYOUTS, Layout
from fragline.errors import FraglineError

_FOLDERS_READ = 2  # as far up as a card keeps its kinds
_LONGEST_READ = 512
_YEARS = range(2000, 2200)  # a camera that does not know the time starts earlier
_DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "M": 2, "S": 2}
_FIELDS = {"camera": r"[^/]+?", "kind": r"[^/]+?", "counter": r"\d{1,9}"}
_PIECE = re.compile(r"\{(\w*)(?::([^{}]*))?\}|\*|[^{}*]+|.")


class Named(NamedTuple):
    """What a path says."""

    make: str = ""
    camera: str | None = None
    kind: str | None = None
    time: datetime | None = None  # on the camera's own clock, unless it has a zone
    counter: int | None = None


def read_name(path: str, pattern: Layout | None = None) -> Named:
    """`path` has slashes. A path that does not fit the pattern is read as if there were none."""
    path = path[-_LONGEST_READ:]
    for layout in (pattern, *LAYOUTS) if pattern else LAYOUTS:
        suffix = "" if layout is pattern else r"\.\w+"
        if found := re.search(rf"(?:^|/)(?:{layout.regex}){suffix}\Z", path, re.I | re.A):
            return _named(layout, found.groupdict(""), path.lower().split("/")[:-1])
    return Named()


def _named(layout: Layout, groups: dict[str, str], folders: Sequence[str]) -> Named:
    camera, kind = groups.get("camera"), groups.get("kind", "").lower()
    if camera is not None:
        camera = {**CAMERA_WORDS, **layout.cameras}.get(camera.lower(), camera) or None
    kinds = [{**KIND_WORDS, **layout.kinds}.get(kind, kind or "normal")]
    # A camera locks a recording by moving it, and leaves its name. A letter is no folder's word.
    kinds += [KIND_WORDS[f] for f in folders[-_FOLDERS_READ:] if f in KIND_WORDS and len(f) > 1]
    counter = int(groups["counter"]) if groups.get("counter") else None
    kept = max(kinds, key=weight_of) if layout.is_a_card else None
    return Named(layout.make, camera, kept, _time_of(groups.get("time", ""), layout), counter)


def weight_of(kind: str | None) -> int:
    """Return how much a kind says. A card's own word says more than `normal`."""
    return -1 if kind is None else 2 * KINDS.index(kind) if kind in KINDS else 1


def _time_of(text: str, layout: Layout) -> datetime | None:
    try:
        time = datetime.strptime(re.sub(r"\D", "", text), layout.time_format)
    except ValueError:
        return None
    return time.replace(tzinfo=UTC if layout.is_utc else None) if time.year in _YEARS else None


def layout_of(pattern: str) -> Layout:
    """Read a pattern such as `{kind}/{time:%Y%m%d_%H%M%S}_{camera}.MP4`."""
    regex, time_format, seen = "", "", set[str]()
    for piece in _PIECE.finditer(pattern):
        text, name, spec = piece[0], piece[1], piece[2]
        if name is None and text in "{}":
            raise _unusable(pattern, f"has a stray {text}")
        if name is None:
            regex += "[^/]*" if text == "*" else re.escape(text)
        elif name in seen:
            raise _unusable(pattern, f"has {{{name}}} twice")
        elif name == "time":
            digits, time_format = _time_regex(pattern, spec or "")
            regex += f"(?P<time>{digits})"
        elif name in _FIELDS and spec is None:
            regex += f"(?P<{name}>{_FIELDS[name]})"
        else:
            fields = ", ".join(f"{{{each}}}" for each in ("time:FORMAT", *_FIELDS))
            raise _unusable(pattern, f"has {text!r}. Use {fields}")
        seen |= {name} if name else set()
    if not seen:
        raise _unusable(pattern, "has no field, such as {camera} or {time:%Y%m%d_%H%M%S}")
    return Layout("your pattern", regex, time_format=time_format)


def _time_regex(pattern: str, spec: str) -> tuple[str, str]:
    """Return what matches a time, and the format of its digits alone."""
    codes = re.findall("%(.?)", spec)
    if sorted(codes) not in (sorted("YmdHMS"), sorted("ymdHMS")) or re.search(r"\d", spec):
        raise _unusable(pattern, "needs each of %Y (or %y), %m, %d, %H, %M and %S once in its time")
    pieces = re.split("%(.)", spec)
    regexes = (rf"\d{{{_DIGITS[p]}}}" if n % 2 else re.escape(p) for n, p in enumerate(pieces))
    return "".join(regexes), "".join(f"%{code}" for code in codes)


def _unusable(pattern: str, problem: str) -> FraglineError:
    return FraglineError(f"The pattern {pattern!r} {problem}.")

"""What a file's header says beside its tracks: who wrote it, a date with a zone, and a place."""

import re
from contextlib import suppress
from dataclasses import dataclass

from fragline.mp4.boxes import Box
from fragline.mp4.tags import read_tags
from store.telemetry.readings import BELIEVABLE_MS, Readings, degrees_of, time_ms_of

_ISO_6709 = re.compile(rb"([+-]\d{2}(?:\d\d)?(?:\.\d+)?)([+-]\d{3}(?:\d\d)?(?:\.\d+)?)(?![\d.])")
_AVCHD_DATE = re.compile(rb"MDPM.(?:.{5}){0,16}?\x18(.)(.{3})\x19(.{4})", re.DOTALL)


@dataclass
class HeaderFacts:
    is_utc: bool = False  # the creation time is known to be
    is_local: bool = False
    is_end: bool = False  # it was stamped when the recording ended
    zoned_ms: int | None = None
    length_ms: int | None = None
    place: Readings | None = None


def read_moov(moov: Box) -> HeaderFacts:
    tags = read_tags(moov)
    facts = HeaderFacts(*tags.stamping)
    if not tags.is_gopro:  # whose tag may be of an earlier day, when it has no fix
        facts.place = _place_of(tags.keys.get("com.apple.quicktime.location.ISO6709"), tags.boxes)
    return facts


def _place_of(key: bytes | None, tags: dict[str, bytes]) -> Readings | None:
    found = Readings("Location tag", is_rough=True)
    if text := _ISO_6709.search(key or tags.get("\xa9xyz", b"")):
        found.add_fix(0, _degrees(text[1], 2), _degrees(text[2], 3))
    elif len(loci := tags.get("loci", b"")[6:].partition(b"\0")[2]) >= 9:  # 3GPP's, after a name
        lon, lat = (int.from_bytes(loci[at : at + 4], signed=True) / 65536 for at in (1, 5))
        found.add_fix(0, lat, lon)
    return found if found.fixes else None


def _degrees(text: bytes, digits: int) -> float:
    has_minutes = len(text.partition(b".")[0]) > 1 + digits
    return degrees_of(float(text), "S" if text[:1] == b"-" else "N") if has_minutes else float(text)


def read_avchd(picture: bytes) -> HeaderFacts:
    """A camcorder puts its date, with a zone, in an SEI message of its first picture."""
    if date := _AVCHD_DATE.search(picture.replace(b"\0\0\3", b"\0\0")):
        zone, digits = date[1][0], (date[2] + date[3]).hex()
        offset_ms = (zone & 31) * 1_800_000 * (-1 if zone & 32 else 1)
        with suppress(ValueError):
            rest = (int(digits[at : at + 2]) for at in range(4, 14, 2))
            if (time_ms := time_ms_of(int(digits[:4]), *rest) - offset_ms) in BELIEVABLE_MS:
                return HeaderFacts(zoned_ms=time_ms)
    return HeaderFacts()

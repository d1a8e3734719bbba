"""What a file's header says beside its tracks: who wrote it, a date with a zone, and a place."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from store.telemetry.readings import BELIEVABLE_MS, Readings, degrees_of, time_ms_of

_ISO_6709 = re.compile(rb"([+-]\d{2}(?:\d\d)?(?:\.\d+)?)([+-]\d{3}(?:\d\d)?(?:\.\d+)?)(?![\d.])")
_OF_ANDROID = {"\xa9xyz", "smta", "smrd", "SDLN", "auth"}  # all that it puts in `udta`
_LONGEST_VALUE = 256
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
    tags, keys = dict[str, bytes](), dict[str, bytes]()
    with suppress(Refusal):
        keys |= _keys_of(moov.find("meta"))
        for udta in (child for child in moov.children() if child.type == "udta"):
            for child in udta.children():
                tags[child.type] = bytes(child.payload[:_LONGEST_VALUE])
            keys |= _keys_of(udta.find("meta"))
    is_gopro = not tags.keys().isdisjoint(("FIRM", "GPMF"))
    is_android = "com.android.version" in keys or ("\xa9xyz" in tags and tags.keys() <= _OF_ANDROID)
    facts = HeaderFacts(is_android, is_gopro or bool(moov.find("gps ")), is_android or is_gopro)
    facts.zoned_ms = _zoned_ms(keys.get("com.apple.quicktime.creationdate", b""))
    facts.zoned_ms = facts.zoned_ms or _zoned_ms(tags.get("\xa9day", b"")[4:])
    if not is_gopro:  # whose tag may be of an earlier day, when it has no fix
        facts.place = _place_of(keys.get("com.apple.quicktime.location.ISO6709"), tags)
    return facts


def _keys_of(meta: Box | None) -> dict[str, bytes]:
    if meta is None:
        return {}
    start = 0 if any(meta.payload[:4]) else 4  # QuickTime's has no version
    parts = {child.type: child for child in meta.children(start)}
    if not {"keys", "ilst"} <= parts.keys():
        return {}
    names = [bytes(key.payload[:_LONGEST_VALUE]) for key in parts["keys"].children(8)]
    items = {int.from_bytes(item.type.encode("latin-1")): item for item in parts["ilst"].children()}
    return {
        name.decode("latin-1"): bytes(items[number].payload[16:_LONGEST_VALUE])
        for number, name in enumerate(names, 1)
        if number in items
    }


def _zoned_ms(text: bytes) -> int | None:
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text.rstrip(b"\0").decode())
        if time.tzinfo and (time_ms := round(time.timestamp() * 1000)) in BELIEVABLE_MS:
            return time_ms
    return None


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

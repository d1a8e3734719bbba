"""What a `moov` says beside its tracks: who wrote it, and so how its creation time is meant."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import Box

_OF_ANDROID = {"\xa9xyz", "smta", "smrd", "SDLN", "auth"}  # all that it puts in `udta`
_LONGEST_VALUE = 256


class Stamping(NamedTuple):
    """How a file's creation time is meant."""

    is_utc: bool = False  # it is known to be
    is_local: bool = False
    is_end: bool = False  # it was stamped when the recording ended
    zoned_ms: int | None = None  # another date, which has a zone


class Tags(NamedTuple):
    boxes: dict[str, bytes]  # of `udta`, by type
    keys: dict[str, bytes]  # of `meta`, by name
    has_gps_index: bool

    @property
    def is_gopro(self) -> bool:
        return not self.boxes.keys().isdisjoint(("FIRM", "GPMF"))

    @property
    def stamping(self) -> Stamping:
        boxes, keys, is_gopro = self.boxes, self.keys, self.is_gopro
        is_android = "com.android.version" in keys or (
            "\xa9xyz" in boxes and boxes.keys() <= _OF_ANDROID
        )
        dates = (keys.get("com.apple.quicktime.creationdate", b""), boxes.get("\xa9day", b"")[4:])
        zoned_ms = next(filter(None, map(_zoned_ms, dates)), None)
        return Stamping(
            is_android, is_gopro or self.has_gps_index, is_android or is_gopro, zoned_ms
        )


def read_tags(moov: Box) -> Tags:
    boxes, keys = dict[str, bytes](), dict[str, bytes]()
    with suppress(Refusal):
        keys |= _keys_of(moov.find("meta"))
        for udta in (child for child in moov.children() if child.type == "udta"):
            for child in udta.children():
                boxes[child.type] = bytes(child.payload[:_LONGEST_VALUE])
            keys |= _keys_of(udta.find("meta"))
    return Tags(boxes, keys, bool(moov.find("gps ")))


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
        if time.tzinfo and 2000 <= time.year < 2200:
            return round(time.timestamp() * 1000)
    return None

"""Tesla: a protobuf in an SEI message before each picture, and `event.json`."""

import json
import re
import struct

from store.telemetry.readings import KPH_PER_M_PER_S, M_PER_S2_PER_G, Readings

PICTURE_HEAD_BYTES = 1024  # the message comes before the picture's own data

_MESSAGE = re.compile(rb"\x06\x05(.)(B{2,}i)", re.DOTALL)
_SPEED, _LAT, _LON, _HEADING, _FORCES = 4, 11, 12, 13, (14, 15, 16)
_FLOATS = {1: struct.Struct("<d"), 5: struct.Struct("<f")}  # by wire type


def has_message(head: bytes) -> bool:
    return b"BBi" in head and _MESSAGE.search(head) is not None


def read_picture(found: Readings, head: bytes, _: int = 0) -> bool:
    if (start := _MESSAGE.search(head)) is None:
        return False
    rest = head[start.end() : start.end() + 384].replace(b"\0\0\3", b"\0\0")
    fields = _floats_of(rest[: start[1][0] - len(start[2])])
    # A field that is zero is not written.
    if _LAT in fields or _LON in fields:
        lat, lon, speed = (fields.get(number, 0.0) for number in (_LAT, _LON, _SPEED))
        found.add_fix(0, lat, lon, abs(speed) * KPH_PER_M_PER_S, fields.get(_HEADING, 0.0))
    if not fields.keys().isdisjoint(_FORCES):
        found.add_acceleration(0, *(fields.get(number, 0) / M_PER_S2_PER_G for number in _FORCES))
    return True


def _floats_of(message: bytes) -> dict[int, float]:
    fields, at = {}, 0
    while at < len(message):
        key, at = (message[at], at + 1) if message[at] < 128 else _varint(message, at)
        if layout := _FLOATS.get(key & 7):
            fields[key >> 3], at = layout.unpack_from(message, at)[0], at + layout.size
        else:
            value, at = _varint(message, at)
            at += value if key & 7 == 2 else 0
    return fields


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 128:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def read_event(found: Readings, data: bytes, _: int = 0) -> bool:
    try:
        event = json.loads(data)
    except RecursionError:
        raise ValueError("It nests too deep.") from None
    if not (isinstance(event, dict) and event.get("est_lat") and event.get("est_lon")):
        return False
    found.is_rough = True
    found.add_fix(0, float(str(event["est_lat"])), float(str(event["est_lon"])))
    return True

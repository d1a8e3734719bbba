"""BlackVue: NMEA and g-forces, in a `free` box or as sidecars."""

import struct
from contextlib import suppress

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from store.telemetry.formats import nmea
from store.telemetry.readings import Readings

_RECORD = struct.Struct(">I3h")
_LONGEST_MS = 3_600_000  # the list ends with a time of all ones
_COUNTS_PER_G = 128


def read_box(found: Readings, payload: bytes, _: int = 0) -> bool:
    parts = {}
    with suppress(Refusal):  # padding follows them
        for child in Box("free", 0, len(payload), 0, payload).children():
            if child.type in ("gps ", "3gf "):
                parts[child.type] = bytes(child.payload)
    nmea.read_log(found, parts.get("gps ", b"").strip(b"\0"))
    read_accelerations(found, parts.get("3gf ", b""))
    return bool(parts)


def read_accelerations(found: Readings, data: bytes, _: int = 0) -> bool:
    last_ms = -1
    for t_ms, *counts in _RECORD.iter_unpack(data[: len(data) // _RECORD.size * _RECORD.size]):
        if not last_ms < t_ms <= _LONGEST_MS:
            is_end = t_ms in (0, 0xFFFFFFFF)
            found.fault = found.fault if is_end else "damaged"
            break
        vertical, lateral, forward = (count / _COUNTS_PER_G for count in counts)
        found.add_acceleration(last_ms := t_ms, forward, lateral, vertical)
    return True

"""Garmin: `PNDM` samples in a text track, and the DriveAssist's `uuid` box."""

import struct

from store.telemetry.readings import FROM_1904_TO_1970_S, KPH_PER_MPH, Readings

_UUID = bytes.fromhex("9b630f8d637440ec8204bc5ff5091728")
_RECORDS_AT = 33
_RECORD = struct.Struct(">IH6x2i")
_NO_FIX = -(1 << 31)
_DEGREES_PER_COUNT = 180 / (1 << 31)


def read_cue(found: Readings, data: bytes, _: int = 0) -> bool:
    if (start := data.find(b"PNDM", 0, 12)) < 0:
        return False
    mph, lat, lon = struct.unpack_from(">H2x2i", data, start + 8)
    _add(found, 0, mph, lat, lon, None)
    return True


def read_box(found: Readings, payload: bytes, _: int = 0) -> bool:
    if not payload.startswith(_UUID):
        return False
    start_s = None
    for at in range(_RECORDS_AT, len(payload) - _RECORD.size + 1, _RECORD.size):
        since_1904_s, mph, lat, lon = _RECORD.unpack_from(payload, at)
        start_s = start_s or since_1904_s
        at_ms = (since_1904_s - FROM_1904_TO_1970_S) * 1000
        _add(found, (since_1904_s - start_s) * 1000, mph, lat, lon, at_ms)
    return True


def _add(found: Readings, t_ms: int, mph: int, lat: int, lon: int, at_ms: int | None) -> None:
    if _NO_FIX not in (lat, lon):
        place = lat * _DEGREES_PER_COUNT, lon * _DEGREES_PER_COUNT
        found.add_fix(t_ms, *place, mph * KPH_PER_MPH, None, at_ms)

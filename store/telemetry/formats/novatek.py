"""Novatek's record, a second apart: in `freeGPS ` blocks of an MP4, and in a stream of MPEG-TS."""

import re
import struct

from store.telemetry.formats import nmea
from store.telemetry.readings import (
    KPH_PER_KNOT,
    KPH_PER_M_PER_S,
    Readings,
    degrees_of,
    signed,
    time_ms_of,
)

_RECORD = struct.Struct("<6I4s4f")
_FLAGS_AT = 24
_HAS_FIX = re.compile(rb"A[NS][EW]")
_HAS_NONE = re.compile(rb"[V ][NS0\0][EW0\0]")
_OLD_START, _OTHER_STARTS = 48, (16, 64)  # of the record, in the block
_PACKET_STARTS = (0, 164)
_COUNTS_PER_G = 256


def read_block(found: Readings, block: bytes, _: int = 0) -> bool:
    if nmea.read_cue(found, block):  # Vantrue's
        return True
    for start in (_OLD_START, *_OTHER_STARTS):
        if _HAS_FIX.match(block, start + _FLAGS_AT):
            _read_record(found, block, start, block[16:19] == b"IQS")
            if start != _OLD_START:
                found.times = "either"
                _read_forces(found, block[start + _RECORD.size :][:12])
            return True
    is_known = any(_HAS_NONE.match(block, at + _FLAGS_AT) for at in (_OLD_START, *_OTHER_STARTS))
    found.fault = "unknown" if not is_known and any(block[16:]) else None
    return True


def read_packet(found: Readings, payload: bytes, _: int = 0) -> bool:
    found.times = "local"
    for start in _PACKET_STARTS:
        if _HAS_FIX.match(payload, start + _FLAGS_AT):
            _read_record(found, payload, start, is_in_integers=False)
            return True
    return any(_HAS_NONE.match(payload, start + _FLAGS_AT) for start in _PACKET_STARTS)


def _read_record(found: Readings, data: bytes, start: int, is_in_integers: bool) -> None:
    *time, year, month, day, flags, lat, lon, knots, course = _RECORD.unpack_from(data, start)
    at_ms = time_ms_of(year + 2000 * (year < 2000), month, day, *time)
    north, east = flags[1:3].decode()
    if is_in_integers:
        lat, lon, cm_per_s = struct.unpack_from("<3i", data, start + _FLAGS_AT + 4)
        place = signed(abs(lat) / 1e7, north), signed(abs(lon) / 1e7, east)
        found.add_fix(0, *place, cm_per_s / 100 * KPH_PER_M_PER_S, None, at_ms)
    elif abs(lat) <= 90 and abs(lon) <= 180:  # Transcend's degrees. As minutes, this is open sea.
        found.add_fix(0, signed(lat, north), signed(lon, east), knots, course, at_ms)
    else:
        place = degrees_of(lat, north), degrees_of(lon, east)
        found.add_fix(0, *place, knots * KPH_PER_KNOT, course, at_ms)


def _read_forces(found: Readings, data: bytes) -> None:
    counts = struct.unpack("<3i", data.ljust(12, b"\0"))
    # Models with no sensor leave zeros, or bytes that count up.
    if any(counts) and max(map(abs, counts)) <= 16 * _COUNTS_PER_G:
        found.add_acceleration(0, *(count / _COUNTS_PER_G for count in counts))

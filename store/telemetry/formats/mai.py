"""70mai: its own `freeGPS ` blocks, and the `GPS ` box of the Pro. Neither has a time of day."""

import struct

from store.telemetry.readings import Readings, degrees_of

_BOX_RECORD = struct.Struct("<4I ci ci 10x")


def read_block(found: Readings, block: bytes, _: int = 0) -> bool:
    # Its header repeats a 16-bit number, where Novatek's has a length and then text or a time.
    if block[30:31] not in (b"A", b"V") or block[12:14] != block[18:20] or not any(block[12:14]):
        return False
    if block[30:31] == b"A":
        lat, lon, course = struct.unpack_from("<3i", block, 31)
        found.add_fix(0, lat / 1e7, lon / 1e7, None, course)
    return True


def read_box(found: Readings, payload: bytes, _: int = 0) -> bool:
    whole = payload[: len(payload) // _BOX_RECORD.size * _BOX_RECORD.size]
    for *_flags, second, m_per_h, north, lat, east, lon in _BOX_RECORD.iter_unpack(whole):
        if north in b"NS" and east in b"EW":
            place = degrees_of(lat / 1000, north.decode()), degrees_of(lon / 1000, east.decode())
            found.add_fix(second * 1000, *place, m_per_h / 1000)
    return True

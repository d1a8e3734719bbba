"""Google's camera motion metadata: one record in each sample."""

import math
import struct

from store.telemetry.readings import KPH_PER_M_PER_S, M_PER_S2_PER_G, Readings

_ACCELERATION, _POSITION, _GPS = 3, 5, 6
_GPS_EPOCH_S, _LEAP_S = 315_964_800, 18  # GPS time has no leap seconds
# Some writers count from 1970. Read from 1980, such a time would be past 2030, and ten years out.
_LATEST_GPS_S = 1_577_836_800


def read(found: Readings, data: bytes, _: int = 0) -> bool:
    (kind,) = struct.unpack_from("<H", data, 2)
    if kind == _ACCELERATION:
        forces = struct.unpack_from("<3f", data, 4)
        found.add_acceleration(0, *(each / M_PER_S2_PER_G for each in forces))
    elif kind == _POSITION:
        found.add_fix(0, *struct.unpack_from("<2d", data, 4))
    elif kind == _GPS:
        time_s, fix, lat, lon, east, north = struct.unpack_from("<di2d12x2f", data, 4)
        time_s += _GPS_EPOCH_S - _LEAP_S if time_s < _LATEST_GPS_S else 0
        speed_kph = math.hypot(east, north) * KPH_PER_M_PER_S
        course_deg = math.degrees(math.atan2(east, north)) if speed_kph else None
        if fix:
            found.add_fix(0, lat, lon, speed_kph, course_deg, round(time_s * 1000))
    return True

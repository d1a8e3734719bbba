"""LigoGPS: lines of text in the camera's own time, after an MP4 or in a stream of MPEG-TS."""

import re

from store.telemetry.readings import Readings, signed, time_ms_of

SIGNATURE = b"LIGOGPSINFO"
BEFORE_UNIT_BYTES = 72

_NUMBER = rb"(-?\d{1,4}(?:\.\d{1,9})?)"
_LINE = re.compile(
    rb"(\d{4})/(\d\d)/(\d\d) (\d\d):(\d\d):(\d\d) ([NS?]):%b ([EW?]):%b %b km/h" % ((_NUMBER,) * 3)
    + rb"(?: x:%b y:%b z:%b)?(?: A:%b)?" % ((_NUMBER,) * 4)
)


def read(found: Readings, data: bytes, _: int = 0) -> bool:
    if (line := _LINE.search(data)) is None:
        return read_header(found, data)
    north, lat, east, lon, speed_kph, *forces, course = line.groups(b"0")[6:]
    found.times, found.camera_ms = "local", time_ms_of(*map(int, line.groups()[:6]))
    if b"?" not in (north, east):
        place = signed(float(lat), north.decode()), signed(float(lon), east.decode())
        course_deg = float(course) if line[15] else None
        found.add_fix(0, *place, float(speed_kph), course_deg, found.camera_ms)
    if any(map(float, forces)):
        found.add_acceleration(0, *map(float, forces))
    return True


def read_header(found: Readings, data: bytes, _: int = 0) -> bool:
    """Scrambled records follow it. Many cameras write plain lines too."""
    found.fault = "unknown"
    return data.startswith(SIGNATURE)

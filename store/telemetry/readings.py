"""What every format gives, and the units in which it gives it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

KPH_PER_KNOT = 1.852
KPH_PER_MPH = 1.609344
KPH_PER_M_PER_S = 3.6
M_PER_S2_PER_G = 9.80665

# A camera that does not know the time writes zero, or the time since it was switched on.
BELIEVABLE_MS = range(946_684_800_000, 7_258_118_400_000)  # 2000 to 2200
FROM_1904_TO_1970_S = 2_082_844_800

_FASTEST_KPH = 2000
_HARDEST_G = 1000


class Fix(NamedTuple):
    t_ms: int
    lat: float
    lon: float
    speed_kph: float | None
    course_deg: float | None
    at_ms: int | None  # the time that came with it, if any


class Acceleration(NamedTuple):
    """In g, along the camera's own axes, and with gravity if the camera leaves that in."""

    t_ms: int
    x: float
    y: float
    z: float


@dataclass(slots=True)
class Readings:
    """What one sample, block or log holds. `t_ms` counts from its start."""

    format: str
    # What its times are. `either` is UTC on some models and the camera's own clock on others.
    times: Literal["utc", "local", "either"] = "utc"
    fixes: list[Fix] = field(default_factory=list)
    accelerations: list[Acceleration] = field(default_factory=list)
    camera_ms: int | None = None  # what the camera's own clock showed at its start
    is_rough: bool = False  # one position that stands for the whole recording
    is_free: bool = False  # it may be another device's, so only its times place it
    fault: Literal["damaged", "unknown"] | None = None

    def add_fix(
        self,
        t_ms: int,
        lat: float,
        lon: float,
        speed_kph: float | None = None,
        course_deg: float | None = None,
        at_ms: int | None = None,
    ) -> None:
        """Add a fix, unless it is nowhere on earth, or the zeros that stand for none."""
        if abs(lat) <= 90 and abs(lon) <= 180 and (lat or lon):
            # To round to whole numbers takes a third of the time, and a GoPro has 18 a second.
            lat, lon = round(lat * 1e7) / 1e7, round(lon * 1e7) / 1e7
            if speed_kph is not None:
                speed_kph = round(speed_kph * 100) / 100 if 0 <= speed_kph <= _FASTEST_KPH else None
            if course_deg is not None:
                course_deg = round(course_deg, 1) % 360 if math.isfinite(course_deg) else None
            at_ms = at_ms if at_ms is not None and at_ms in BELIEVABLE_MS else None
            self.fixes.append(Fix(t_ms, lat, lon, speed_kph, course_deg, at_ms))

    def add_acceleration(self, t_ms: int, x: float, y: float, z: float) -> None:
        if abs(x) + abs(y) + abs(z) <= _HARDEST_G:
            x, y, z = round(x * 1e3) / 1e3, round(y * 1e3) / 1e3, round(z * 1e3) / 1e3
            self.accelerations.append(Acceleration(t_ms, x, y, z))

    def add_span(
        self, fixes: Iterable[Fix], forces: Iterable[Acceleration], inside: range, shift_ms: int
    ) -> None:
        """Add those of another's readings that are inside, each moved by that much."""
        self.fixes += (f._replace(t_ms=f.t_ms + shift_ms) for f in fixes if f.t_ms in inside)
        moved = (a._replace(t_ms=a.t_ms + shift_ms) for a in forces if a.t_ms in inside)
        self.accelerations += moved


def degrees_of(ddmm: float, hemisphere: str) -> float:
    """Read degrees times 100 plus minutes, as NMEA writes them."""
    degrees, minutes = divmod(abs(ddmm), 100)
    return signed(degrees + minutes / 60, hemisphere)


def signed(degrees: float, hemisphere: str) -> float:
    return -abs(degrees) if hemisphere in ("S", "W") else degrees


def time_ms_of(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    return round(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() * 1000)

"""What every format gives, and the units in which it gives it."""

import math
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


@dataclass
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
            is_speed = speed_kph is not None and 0 <= speed_kph <= _FASTEST_KPH
            is_course = course_deg is not None and math.isfinite(course_deg)
            speed_kph = round(speed_kph or 0.0, 2) if is_speed else None
            course_deg = round(course_deg or 0.0, 1) % 360 if is_course else None
            at_ms = at_ms if at_ms is not None and at_ms in BELIEVABLE_MS else None
            self.fixes.append(Fix(t_ms, round(lat, 7), round(lon, 7), speed_kph, course_deg, at_ms))

    def add_acceleration(self, t_ms: int, x: float, y: float, z: float) -> None:
        if abs(x) + abs(y) + abs(z) <= _HARDEST_G:
            self.accelerations.append(Acceleration(t_ms, round(x, 3), round(y, 3), round(z, 3)))


def degrees_of(ddmm: float, hemisphere: str) -> float:
    """Read degrees times 100 plus minutes, as NMEA writes them."""
    degrees, minutes = divmod(abs(ddmm), 100)
    return signed(degrees + minutes / 60, hemisphere)


def signed(degrees: float, hemisphere: str) -> float:
    return -abs(degrees) if hemisphere in ("S", "W") else degrees


def time_ms_of(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    return round(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() * 1000)

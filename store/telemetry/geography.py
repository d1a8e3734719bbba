"""Distances and bearings, and the grid by which files are found by place. No I/O."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Protocol

MAX_RADIUS_M = 100_000

_M_PER_DEGREE = math.radians(6_371_000)
_CELLS_PER_DEGREE = 512  # on the finest level, where a cell is about 220 m
_LEVELS = 7  # each has cells four times as wide as the one before
_ROW_CELLS = 360 * _CELLS_PER_DEGREE
_MOST_CELLS = 12  # that a search reads, unless it is near a pole


class Point(Protocol):
    @property
    def lat(self) -> float: ...
    @property
    def lon(self) -> float: ...


class Circle(NamedTuple):
    lat: float
    lon: float
    radius_m: float

    @property
    def reach_deg(self) -> tuple[float, float]:
        """Return how far it reaches in latitude, and in longitude."""
        north = self.radius_m / _M_PER_DEGREE
        narrowing = math.cos(math.radians(min(90, abs(self.lat) + north)))
        return north, min(180, north / max(narrowing, 1e-9))


def distance_m(a: Point, b: Point) -> float:
    lat_a, lat_b, east = math.radians(a.lat), math.radians(b.lat), math.radians(b.lon - a.lon)
    north_share, east_share = math.sin((lat_b - lat_a) / 2) ** 2, math.sin(east / 2) ** 2
    share = north_share + math.cos(lat_a) * math.cos(lat_b) * east_share
    return 2 * math.degrees(math.asin(math.sqrt(min(1, share)))) * _M_PER_DEGREE


def bearing_deg(a: Point, b: Point) -> float:
    """Return the direction from one point to another that is near it."""
    east = turn_deg(a.lon, b.lon) * math.cos(math.radians(a.lat))
    return math.degrees(math.atan2(east, b.lat - a.lat)) % 360


def turn_deg(from_deg: float, to_deg: float) -> float:
    return (to_deg - from_deg + 180) % 360 - 180


def cells_of(points: Iterable[Point]) -> set[int]:
    """Return the cells, on every level, that hold these points."""
    finest = {_finest(point.lat, point.lon) for point in points}
    return {_cell(level, *each) for each in finest for level in range(_LEVELS)}


def cells_around(circle: Circle) -> set[int]:
    """Return a few cells of one level that cover a circle."""
    north, east = circle.reach_deg
    rows = [_finest(max(-90, min(90, circle.lat + step)), 0)[0] for step in (-north, north)]
    ends = [math.floor((circle.lon + 180 + step) * _CELLS_PER_DEGREE) for step in (-east, east)]
    for level in range(_LEVELS):
        side = 4**level
        down = range(rows[0] // side, rows[1] // side + 1)
        across = range(ends[0] // side, ends[1] // side + 1)
        if len(down) * len(across) <= _MOST_CELLS:
            break
    return {_cell(level, a * side, b * side % _ROW_CELLS) for a in down for b in across}


def _finest(lat: float, lon: float) -> tuple[int, int]:
    return int((lat + 90) * _CELLS_PER_DEGREE), int((lon + 180) * _CELLS_PER_DEGREE) % _ROW_CELLS


def _cell(level: int, row: int, column: int) -> int:
    return level << 40 | row >> 2 * level << 20 | column >> 2 * level

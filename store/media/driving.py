"""A file's telemetry in slices of bounded size: as pages, as a route, and as the step judges it."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from fragline import resources
from fragline.definitions.step_types import STEP_TYPES, TelemetryOptions
from fragline.outputs import Output, merge_outputs
from fragline.spans import Span
from store.clock.times import iso_time_of_day_or_none
from store.database import Reader
from store.database.schema import FileRow
from store.media.readings import FileTelemetry
from store.telemetry.driving import LOOK_AHEAD_MS, LOOK_BACK_MS, judge
from store.telemetry.readings import Acceleration, Fix

_SLICE_MS = 300_000
_ROUTE_POINTS = 2000


class TelemetryPage(NamedTuple):
    fixes: list[Fix]
    accelerations: list[Acceleration]
    next_ms: int | None


class Route(NamedTuple):
    fixes: list[Fix]
    output: Output
    formats: list[str]


def shown_fix(fix: Fix) -> resources.Fix:
    t_ms, lat, lon, speed_kph, course_deg, at_ms = fix
    at = iso_time_of_day_or_none(at_ms)
    return resources.Fix(
        t_ms=t_ms, at=at, lat=lat, lon=lon, speed_kph=speed_kph, course_deg=course_deg
    )


def _slices(reader: Reader, known: FileTelemetry, span: Span) -> Iterator[Span]:
    """Yield the slices of a span that may hold readings."""
    start_ms = known.next_ms(reader, span[0])
    while start_ms is not None and start_ms < span[1]:
        yield start_ms, (end_ms := min(start_ms + _SLICE_MS, span[1]))
        start_ms = known.next_ms(reader, end_ms)


def page_of(reader: Reader, file: FileRow, span: Span, limit: int) -> TelemetryPage:
    """Return up to `limit` readings of each kind. Those of one millisecond stay together."""
    known, fixes, forces = FileTelemetry(reader, file), list[Fix](), list[Acceleration]()
    for piece in _slices(reader, known, span):
        fixes += known.fixes(reader, piece)
        forces += known.accelerations(reader, piece)
        if beyond := [(each[0].t_ms, each[limit].t_ms) for each in (fixes, forces) if each[limit:]]:
            next_ms = min(max(first_ms + 1, past_ms) for first_ms, past_ms in beyond)
            kept = [fix for fix in fixes if fix.t_ms < next_ms]
            return TelemetryPage(kept, [each for each in forces if each.t_ms < next_ms], next_ms)
    return TelemetryPage(fixes, forces, None)


def first_readings(
    reader: Reader, file: FileRow, span: Span, count: int
) -> tuple[list[Fix], list[Acceleration]]:
    """Return up to `count` of each kind."""
    known, fixes, forces = FileTelemetry(reader, file), list[Fix](), list[Acceleration]()
    for piece in _slices(reader, known, span):
        fixes += known.fixes(reader, piece) if len(fixes) < count else ()
        forces += known.accelerations(reader, piece) if len(forces) < count else ()
    return fixes[:count], forces[:count]


def judged(reader: Reader, file: FileRow, span: Span, limits: Mapping[str, float]) -> Output:
    return _judged(reader, FileTelemetry(reader, file), span, limits)


def _judged(
    reader: Reader, known: FileTelemetry, span: Span, limits: Mapping[str, float]
) -> Output:
    def outputs() -> Iterator[Output]:
        yield judge([], [], span, limits)
        for piece in _slices(reader, known, span):
            wider = (piece[0] - LOOK_BACK_MS, piece[1] + LOOK_AHEAD_MS)
            yield judge(
                known.fixes(reader, wider), known.accelerations(reader, wider), piece, limits
            )

    merged = merge_outputs(outputs(), STEP_TYPES["telemetry"].metadata)
    assert merged
    return merged


def route_of(reader: Reader, file: FileRow) -> Route:
    """Return a few thousand fixes at most, and the events at the default thresholds."""
    known, fixes = FileTelemetry(reader, file), list[Fix]()
    span = (0, file.duration_ms or known.end_ms)
    every_ms = max(1000, span[1] // _ROUTE_POINTS)
    for piece in _slices(reader, known, span):
        cells = groupby(known.fixes(reader, piece), lambda fix: fix.t_ms // every_ms)
        fixes += (next(same) for _, same in cells)
    return Route(
        fixes, _judged(reader, known, span, TelemetryOptions().model_dump()), known.formats
    )

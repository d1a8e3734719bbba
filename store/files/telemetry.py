"""Stores the telemetry that was found in a recording, in the commit of the media that it is of."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, zip_longest
from statistics import median_low
from typing import Any

from fragline.timeline import Timeline
from store.database import Reader, Transaction
from store.database.schema import FileRow, files, places, telemetry
from store.files.clock_clues import ClockSource
from store.files.dating import clock_changes
from store.files.model import add_warnings, first_camera_of, lock_file, recording_ids, timeline_of
from store.files.wall_clock import WallClock
from store.telemetry.findings import Findings, TrackTime, paced, placer
from store.telemetry.geography import cells_of
from store.telemetry.readings import Acceleration, Fix, Readings
from store.telemetry.sources import Source, Sources

CHUNK_MS = 30_000  # no row's readings cross a multiple of this
MICRODEGREES = 1_000_000

_END_MS = 1 << 40
_MOST_DRIFT_MS = 600_000
_LATEST_LOG_MS = 600_000  # a camera's log may begin only with its first fix
_FURTHEST_STEP_MS = 3_600_000
_DAMAGED = "Some of the {} telemetry is damaged, and is left out."
_UNKNOWN = "The {} telemetry is in a form that is not known, and is left out."


def record(
    tx: Transaction, file_id: str, found: Findings | None, sidecar_key: str | None = None
) -> None:
    """Add findings to the file that holds a recording's bytes. Its samples are on the timeline."""
    if changes := store_findings(tx, file_id, found, sidecar_key):
        tx.update(files, file_id, **changes)


def store_findings(
    tx: Transaction, file_id: str, found: Findings | None, sidecar_key: str | None = None
) -> dict[str, Any]:
    """Do as `record` does, but leave the changes to the file's own row to the caller."""
    if not found:
        return {}
    file = lock_file(tx, file_id)
    sources, clock = Sources.load(file.telemetry), WallClock.load(file.clock)
    if found.header and file.upload_method != "live":
        clock.note_facts(found.header)
    added, damaged = defaultdict[str, Readings](lambda: Readings("")), list[str]()
    for name, alike in groupby(_placed(file, found, sources, clock), lambda each: each[1].format):
        source, gathered = sources.of(sidecar_key or name, name), added[sidecar_key or name]
        for start_ms, readings in alike:
            source.is_sidecar, source.is_rough = sidecar_key is not None, readings.is_rough
            source.is_known |= readings.fault != "unknown"
            if readings.fault == "damaged":
                damaged.append(name)
            _gather(gathered, readings, start_ms)
    for key, readings in added.items():
        _note_times(clock, sources.by_key[key], readings)
        _insert(tx, file, sources, key, _within(readings, clock.clues.excerpt_ms))
    changes = clock_changes(tx, file, clock, file.duration_ms or file.watermark_ms)
    _warn(tx, file, [_DAMAGED.format(name) for name in damaged])
    if sidecar_key and (source := sources.by_key[sidecar_key]) and not source.is_known:
        _warn(tx, file, [_UNKNOWN.format(source.format)])
    return changes | (_columns_of(sources) if added else {})


def reached_ms(reader: Reader, file: FileRow, timeline: Timeline) -> float:
    """Return how far a file's telemetry can be expected to have come."""
    owner = first_camera_of(reader, file)
    # An ordinary MP4 that has shown none may have it all at its end.
    may_come_last = "scan" in (owner.indexing or {}) and not Sources.load(owner.telemetry).keeps_up
    return math.inf if timeline.is_sealed else 0 if may_come_last else timeline.watermark_ms


def _columns_of(sources: Sources) -> dict[str, Any]:
    return {"telemetry": sources.dump(), "has_route": sources.has_route}


def warn_of_unknown(tx: Transaction, file: FileRow) -> None:
    """Say, once a recording is all read, of which formats in it nothing could be."""
    sources = Sources.load(file.telemetry).by_key.values()
    _warn(
        tx, file, [_UNKNOWN.format(s.format) for s in sources if not (s.is_known or s.is_sidecar)]
    )


def _warn(tx: Transaction, file: FileRow, messages: list[str]) -> None:
    counted = [("telemetry_unreadable", each, messages.count(each)) for each in set(messages)]
    for file_id in recording_ids(file):
        add_warnings(tx, file_id, sorted(counted))


def _placed(
    file: FileRow, found: Findings, sources: Sources, clock: WallClock
) -> Iterator[tuple[int, Readings]]:
    """Yield readings with their starts, which for an excerpt count from its recording's."""
    timeline, skipped_ms = timeline_of(file) if file.timeline else None, clock.clues.skipped_ms
    placers = {number: placer(timeline, number) for number in timeline.tracks} if timeline else {}

    def ms_of(time: TrackTime | int | None) -> int | None:
        if not isinstance(time, TrackTime):
            return time
        return None if (time_ms := placers[time.track_id](time)) is None else time_ms + skipped_ms

    for time, readings in found.timed:
        late_ms = readings.camera_ms - (clock.clues.camera_ms or 0) if readings.camera_ms else 0
        if (start_ms := ms_of(time)) is not None:
            yield start_ms + (late_ms if 0 < late_ms <= _LATEST_LOG_MS else 0), readings
    for place, readings in found.blocks:
        source = sources.of(readings.format, readings.format)
        if readings.fault == "unknown":
            yield 0, readings
            continue
        at_ms = readings.camera_ms or next((fix.at_ms for fix in readings.fixes), None)
        before, source.pace = source.pace, paced(source.pace, ms_of(place), at_ms)
        # With no time of its own, a block may be repeated for each picture.
        if at_ms or source.pace.t_ms > before.t_ms:
            yield source.pace.t_ms, readings


def _gather(added: Readings, readings: Readings, start_ms: int) -> None:
    if readings.fixes or readings.camera_ms:
        added.times, added.is_free = readings.times, readings.is_free
    if readings.camera_ms and not added.camera_ms and readings.times == "local":
        added.camera_ms = readings.camera_ms - start_ms
    for t_ms, lat, lon, speed_kph, course_deg, at_ms in readings.fixes:
        if 0 <= start_ms + t_ms < _END_MS:
            added.fixes.append(Fix(start_ms + t_ms, lat, lon, speed_kph, course_deg, at_ms))
    for t_ms, x, y, z in readings.accelerations:
        if 0 <= start_ms + t_ms < _END_MS:
            added.accelerations.append(Acceleration(start_ms + t_ms, x, y, z))


def _within(readings: Readings, excerpt_ms: list[int] | None) -> Readings:
    """Return a recording's readings as its excerpt has them."""
    if not excerpt_ms or readings.is_free:  # a log that only its times place is kept whole
        return readings
    inside = range(*excerpt_ms)
    kept = Readings(readings.format)
    kept.add_span(readings.fixes, readings.accelerations, inside, -inside.start)
    return kept


def _note_times(clock: WallClock, source: Source, readings: Readings) -> None:
    """Let the clock learn from the times that came with the readings."""
    timed, skipped_ms = (
        [(f.t_ms, f.at_ms) for f in readings.fixes if f.at_ms],
        clock.clues.skipped_ms,
    )
    start_ms = median_low(at_ms - t_ms for t_ms, at_ms in timed[:5]) if timed else None
    if start_ms and not source.fix_count:
        own_ms = clock.clues.camera_ms
        differs = own_ms is not None and abs(start_ms - own_ms) > _MOST_DRIFT_MS
        source.is_utc = readings.times == "utc" or (readings.times == "either" and differs)
    if not source.is_utc:
        clock.clues.stamped_ms = clock.clues.stamped_ms or readings.camera_ms or start_ms
        clock.clues.header_is_local |= bool(readings.camera_ms or start_ms)
    elif timed and readings.is_free:
        source.first_at_ms = timed[0][1] - timed[0][0]
        clock.clues.logged_ms = [source.first_at_ms, max(at_ms for _, at_ms in timed)]
    elif start_ms:
        if clock.clues.satellite_ms is None:
            t_ms, at_ms = next(each for each in timed if abs(each[1] - each[0] - start_ms) < 5000)
            clock.clues.satellite_ms = at_ms - t_ms
            clock.note(ClockSource.SATELLITE, t_ms - skipped_ms, at_ms)
        for _, same in groupby(timed, lambda each: each[0] // 1000):
            t_ms, at_ms = next(same)
            if abs(at_ms - clock.at_ms(t_ms - skipped_ms)) <= _FURTHEST_STEP_MS:
                clock.note(ClockSource.SATELLITE, t_ms - skipped_ms, at_ms)


def _insert(tx: Transaction, file: FileRow, sources: Sources, key: str, new: Readings) -> None:
    source, rows = sources.by_key[key], []
    chunks = defaultdict[int, tuple[list[Fix], list[Acceleration]]](lambda: ([], []))
    for fix in new.fixes:
        chunks[fix.t_ms // CHUNK_MS][0].append(fix)
    for force in new.accelerations:
        chunks[force.t_ms // CHUNK_MS][1].append(force)
    for number, (cell, (fixes, forces)) in enumerate(chunks.items(), sources.chunk_count):
        place = {"file_id": file.id, "source": key, "start_ms": cell * CHUNK_MS, "number": number}
        readings = {"fixes": [*map(tuple, fixes)], "accelerations": [*map(tuple, forces)]}
        rows.append(place | _bounds_of(fixes) | readings)
        times_ms = [fix.t_ms for fix in fixes] + [force.t_ms for force in forces]
        source.end_ms = max(source.end_ms, max(times_ms) + 1)
    tx.insert(telemetry, rows)
    owner = {"org_id": file.org_id, "file_id": file.id}
    if cells := sorted(cells_of(new.fixes)):
        tx.insert_missing(places, [owner | {"cell": cell} for cell in cells])
    sources.chunk_count += len(rows)
    source.fix_count += len(new.fixes)
    source.acceleration_count += len(new.accelerations)


def _bounds_of(fixes: list[Fix]) -> dict[str, Any]:
    lats, lons = [fix.lat for fix in fixes], [fix.lon for fix in fixes]
    ends = (min(lats), max(lats), min(lons), max(lons)) if fixes else ()
    whole = [round(each * MICRODEGREES) for each in ends]
    return dict(zip_longest(("south", "north", "west", "east"), whole))

"""Reads a file's telemetry back: its own, or else its vehicle's for that time."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, select

from fragline.spans import Span
from store.database import Reader
from store.database.schema import FileRow, files, telemetry
from store.files.model import first_camera_of
from store.files.telemetry import CHUNK_MS
from store.files.wall_clock import WallClock
from store.telemetry.driving import LONGEST_LEG_MS, with_motion
from store.telemetry.readings import Acceleration, Fix
from store.telemetry.sources import Source, Sources

NO_END_MS = 1 << 41

_EARLIER_FILES = 256  # of a stream, among which those that reach into a span are looked for
_MOST_FILES = 4096
_Count = Literal["fix_count", "acceleration_count"]


class _Share(NamedTuple):
    """A source that speaks for a span of the file."""

    owner_id: str
    key: str
    source: Source
    clock: WallClock  # the owner's
    span: Span  # on the owner's timeline

    @property
    def shift_ms(self) -> int:
        """Return what is added to its stored times, to have them on its owner's timeline."""
        first_at_ms = self.source.first_at_ms
        return first_at_ms - self.clock.recorded_ms(0) if first_at_ms and self.clock.anchors else 0


def overlapping(reader: Reader, file: FileRow, *conditions: ColumnElement[bool]) -> list[FileRow]:
    """Return the other files of its stream that were being recorded at some time that it was."""
    start_ms, until_ms = file.recorded_at_ms, file.recorded_until_ms or 0
    if file.stream is None or start_ms is None:
        return []
    if file.duration_ms is None:  # its own end may be out of date by now
        until_ms = max(until_ms, start_ms + file.watermark_ms) + CHUNK_MS
    # The sum keeps SQLite off the index by status, which holds every stream's files.
    kept = (files.c.recorded_until_ms > start_ms, files.c.status + "" != "deleted", *conditions)
    near = begun_near(file.org_id, file.stream, (start_ms, until_ms), _MOST_FILES)
    queries = (select(files).where(is_near, *kept) for is_near in near)
    found = (each for query in queries for each in reader.all(FileRow, query) if each.id != file.id)
    return sorted(found, key=lambda each: (each.recorded_at_ms, each.id))


def begun_near(
    org_id: str, stream: str, span: Span, most: int | None = None
) -> list[ColumnElement[bool]]:
    """Return two conditions: a stream's last files that began before a span, and those in it."""
    began_ms = files.c.recorded_at_ms
    ids = select(files.c.id).filter_by(org_id=org_id, stream=stream, clip_id=None).correlate(None)
    earlier = ids.where(began_ms < span[0]).order_by(began_ms.desc()).limit(_EARLIER_FILES)
    later = ids.where(began_ms >= span[0], began_ms < span[1]).order_by(began_ms).limit(most)
    return [files.c.id.in_(some) for some in (earlier, later)]


class FileTelemetry:
    """Times are on the file's timeline. A fix's `at_ms` is in UTC, if anything gives that."""

    def __init__(self, reader: Reader, file: FileRow) -> None:
        owner = first_camera_of(reader, file)
        self._owner_id, self._clock = owner.id, WallClock.load(file.clock)
        self._length_ms = file.duration_ms or NO_END_MS
        own, lenders = Sources.load(owner.telemetry), list[FileRow]()
        if not own.has_route:
            lenders = overlapping(reader, file, files.c.has_route.is_(True))
        self._fixes = self._shares(lenders or [owner], "fix_count")
        has_forces = own.best_for("acceleration_count") is not None
        self._forces = self._shares([owner] if has_forces else lenders, "acceleration_count")

    def _shares(self, owners: list[FileRow], count: _Count) -> list[_Share]:
        shares, covered_ms = [], self._clock.recorded_ms(0) if self._clock.anchors else 0
        for owner in owners:
            sources, clock = Sources.load(owner.telemetry), WallClock.load(owner.clock)
            if (key := sources.best_for(count)) is None:
                continue
            source = sources.by_key[key]
            # What a camera logged is kept whole. Another device's log may go on for hours.
            span = (0, (source.first_at_ms and owner.duration_ms) or NO_END_MS)
            if owner.id != self._owner_id:
                until_ms = min(
                    owner.recorded_until_ms or 0, self._clock.recorded_ms(self._length_ms)
                )
                span = (max(0, clock.media_ms(covered_ms)), clock.media_ms(until_ms))
                covered_ms = max(covered_ms, until_ms)
            shares.append(_Share(owner.id, key, source, clock, span))
        return shares

    @property
    def end_ms(self) -> int:
        """Return a time past the last reading."""
        shares = (*self._fixes, *self._forces)
        ends = (self._own_ms(s, min(s.span[1], s.source.end_ms + s.shift_ms)) for s in shares)
        return max(ends, default=0)

    @property
    def formats(self) -> list[str]:
        return sorted({share.source.format for share in (*self._fixes, *self._forces)})

    def fixes(self, reader: Reader, span: Span) -> list[Fix]:
        """Return the fixes in a span. A speed or course that the camera left out is worked out."""
        wider = (span[0] - LONGEST_LEG_MS - 1000, span[1])
        found = sorted((fix for _, fix in self.stored_fixes(reader, wider)), key=lambda f: f.t_ms)
        return [fix for fix in with_motion(found) if fix.t_ms >= span[0]]

    def stored_fixes(
        self, reader: Reader, span: Span, *conditions: ColumnElement[bool]
    ) -> Iterator[tuple[str, Fix]]:
        """Yield fixes in no order, each with the id of the file that has it."""
        for share, t_ms, row in self._rows(reader, self._fixes, "fixes", span, conditions):
            at_ms = row[-1] if share.source.is_utc else None
            if at_ms is None and self._clock.anchors:
                at_ms = self._clock.recorded_ms(t_ms)
            yield share.owner_id, Fix(t_ms, row[1], row[2], row[3], row[4], at_ms)

    def accelerations(self, reader: Reader, span: Span) -> list[Acceleration]:
        rows = self._rows(reader, self._forces, "accelerations", span, ())
        return sorted((Acceleration(t_ms, *row[1:]) for _, t_ms, row in rows), key=lambda a: a.t_ms)

    def next_ms(self, reader: Reader, from_ms: int) -> int | None:
        """Return a time from that one on, before which there is no reading, if any may follow."""
        times_ms = []
        for share in (*self._fixes, *self._forces):
            stored_ms = self._owners_ms(share, from_ms) - share.shift_ms
            query = self._chunks_of(share, "start_ms").where(
                telemetry.c.start_ms > stored_ms - CHUNK_MS
            )
            start_ms = reader.value(query.order_by(telemetry.c.start_ms).limit(1))
            if start_ms is not None and max(start_ms, stored_ms) + share.shift_ms < share.span[1]:
                times_ms.append(max(from_ms, self._own_ms(share, start_ms + share.shift_ms)))
        return min(times_ms, default=None)

    def _rows(
        self,
        reader: Reader,
        shares: list[_Share],
        column: str,
        span: Span,
        conditions: tuple[ColumnElement[bool], ...],
    ) -> Iterator[tuple[_Share, int, list[Any]]]:
        for share in shares:
            start_ms, end_ms = (self._owners_ms(share, each) for each in span)
            shift_ms, inside = (
                share.shift_ms,
                range(max(start_ms, share.span[0]), min(end_ms, share.span[1])),
            )
            if not inside:
                continue
            stored = (inside.start - shift_ms - CHUNK_MS + 1, inside.stop - shift_ms - 1)
            query = self._chunks_of(share, column).where(
                telemetry.c.start_ms.between(*stored), *conditions
            )
            for rows in reader.values(list, query.order_by(*telemetry.c["start_ms", "number"])):
                for row in rows:
                    if row[0] + shift_ms in inside:
                        yield share, self._own_ms(share, row[0] + shift_ms), row

    def _chunks_of(self, share: _Share, column: str) -> Any:
        of_source = (telemetry.c.file_id == share.owner_id, telemetry.c.source == share.key)
        return select(telemetry.c[column]).where(*of_source)

    def _own_ms(self, share: _Share, owners_ms: int) -> int:
        is_own = share.owner_id == self._owner_id
        return owners_ms if is_own else self._clock.media_ms(share.clock.recorded_ms(owners_ms))

    def _owners_ms(self, share: _Share, own_ms: int) -> int:
        is_own = share.owner_id == self._owner_id
        return own_ms if is_own else share.clock.media_ms(self._clock.recorded_ms(own_ms))

"""Finds findings, newest first, by whichever index leaves the least to pass over.

A series holds all findings that the filters cannot tell apart, in the order of time. So any mix of
filters names some series, and a page is the newest of those. Where that would be a great many
series, or a very common word, the latest findings of all are tried first.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from sqlalchemy import ColumnElement, Select, and_, bindparam, case, select, tuple_

from fragline import resources as r
from fragline.spans import Span
from fragline.validation import MAX_SAFE_INTEGER
from store.clock.times import iso_time_of_day
from store.database import Reader, Row, select_as, text_index
from store.database.rows import JsonObject
from store.database.schema import FileRow, files, findings, runs, series, steps
from store.database.text_index import DAY_MS
from store.files.listing import is_pattern, stream_fits
from store.files.model import load_files
from store.findings.index import is_twin
from store.findings.rules import label_bucket, media_paths, tenths
from store.paging import PageRequest, RowPage

FEW_SERIES = 500
FEW_MATCHES = 2000  # of the words
TRIED_FIRST = 2000  # of the latest findings

_DAY_STEPS = (1, 6, 24, 96, None)  # the last is all that is older
_NEWEST_FIRST = (findings.c.at_ms.desc(), findings.c.id.desc())


class FindingFilter(NamedTuple):
    kinds: Sequence[str] = ()
    label: str | None = None
    stream: str | None = None  # a pattern
    camera: str | None = None
    from_ms: int | None = None
    to_ms: int | None = None
    min_confidence: float | None = None
    words: Sequence[str] = ()
    pipeline_id: str | None = None
    version: int | None = None
    seen_streams: Collection[str] | None = None  # by its asker, unless that sees all


class _Place(NamedTuple):
    at_ms: int
    id: int
    series_id: int


class Found(Row):
    fingerprint: str
    at_ms: int
    annotation: JsonObject
    file_id: str
    run_id: str
    key: str
    pipeline_id: str
    pipeline_version: int


def shown(found: Found, file: FileRow) -> r.Finding:
    """Return a finding whose URLs start at the API's root."""
    fields = ("kind", "start_ms", "end_ms", "label", "text", "confidence", "track_id", "keyframes")
    has_video = any(track["type"] == "video" for track in file.tracks)
    finding = {
        "id": found.fingerprint,
        "at": None if file.recorded_at_ms is None else iso_time_of_day(found.at_ms),
        **{name: found.annotation.get(name) for name in fields},
        "file_id": file.id,
        "stream": file.stream,
        "camera": file.camera,
        "run_id": found.run_id,
        "step_key": found.key,
        "pipeline_id": found.pipeline_id,
        "pipeline_version": found.pipeline_version,
        **media_paths(file.id, found.annotation, has_video),
    }
    return cast(r.Finding, finding)


def search(
    reader: Reader, org_id: str, wanted: FindingFilter, page: PageRequest
) -> RowPage[r.Finding]:
    """Return a page. Its `after` is the `last` of the page before."""
    places = _Search(reader, org_id, wanted, page).places()
    query = select_as(Found, findings, steps, runs).join(steps, steps.c.id == findings.c.step_id)
    query = query.join(runs, runs.c.id == findings.c.run_id).order_by(*_NEWEST_FIRST)
    kept = places[: page.limit]
    rows = reader.all(Found, query.where(findings.c.id.in_([each.id for each in kept])))
    by_id = load_files(reader, {row.file_id for row in rows})
    last = f"{kept[-1].at_ms}_{kept[-1].id}" if len(places) > page.limit else None
    return RowPage([shown(row, by_id[row.file_id]) for row in rows], last)


class _Search:
    def __init__(
        self, reader: Reader, org_id: str, wanted: FindingFilter, page: PageRequest
    ) -> None:
        self._reader, self._org_id, self._wanted = reader, org_id, wanted
        self._count = page.limit + 1
        at_ms, last_id = map(int, str(page.after or f"{MAX_SAFE_INTEGER}_0").split("_"))
        self._from_ms = -MAX_SAFE_INTEGER if wanted.from_ms is None else wanted.from_ms
        self._to_ms = at_ms if wanted.to_ms is None else min(at_ms, wanted.to_ms - 1)
        is_unseen = (findings.c.at_ms < at_ms) | (findings.c.id < last_id)
        # As one opaque test, or a planner that expects few to pass would sort all of them.
        passes = case((and_(is_unseen, *_conditions(wanted)), 1), else_=0) != 0
        self._passing = select_as(_Place, findings).where(passes)
        self._series_ids = _matching_series(reader, org_id, wanted)

    def places(self) -> list[_Place]:
        """Return the newest that match, and one more than a page if there is one."""
        words, series_ids = self._wanted.words, self._series_ids
        if series_ids is not None and not series_ids:
            return []
        if words and (found := self._by_words(FEW_MATCHES)) is not None:
            return found
        if series_ids is None and not words:
            return self._latest(self._from_ms, self._count)
        if series_ids is None or len(series_ids) > FEW_SERIES:
            is_of_org = findings.c.org_id == self._org_id
            oldest = select(findings.c.at_ms).where(is_of_org, self._since(self._from_ms))
            oldest = oldest.order_by(findings.c.at_ms.desc()).offset(TRIED_FIRST).limit(1)
            from_ms = self._reader.value(oldest)
            limit = self._count if series_ids is None else TRIED_FIRST
            found = self._latest(self._from_ms if from_ms is None else from_ms + 1, limit)
            if from_ms is None or len(found) == self._count:
                return found
        return self._by_words(None) or [] if series_ids is None else self._merged(series_ids)

    def _since(self, from_ms: Any, at_ms: Any = findings.c.at_ms) -> ColumnElement[bool]:
        return and_(at_ms >= from_ms, at_ms <= self._to_ms)

    def _in_series(self, places: Iterable[_Place]) -> list[_Place]:
        ids = self._series_ids
        return [each for each in places if ids is None or each.series_id in ids][: self._count]

    def _latest(self, from_ms: int, limit: int) -> list[_Place]:
        query = self._passing.where(findings.c.org_id == self._org_id, self._since(from_ms))
        return self._in_series(
            self._reader.all(_Place, query.order_by(*_NEWEST_FIRST).limit(limit))
        )

    def _by_words(self, most_matches: int | None) -> list[_Place] | None:
        """Read matches day by day, in growing steps. Give up where they are too many."""
        newest = select(findings.c.at_ms).where(findings.c.org_id == self._org_id)
        newest = newest.where(self._since(self._from_ms)).order_by(findings.c.at_ms.desc())
        if (newest_ms := self._reader.value(newest.limit(1))) is None:
            return []
        found, end_day = list[_Place](), newest_ms // DAY_MS + 1
        for day_count in _DAY_STEPS:
            first_day = end_day - day_count if day_count else self._from_ms // DAY_MS
            days = range(max(0, first_day), end_day) if day_count else ()
            ids = text_index.ids_with(self._reader.connection, [*self._wanted.words], days)
            if most_matches and self._reader.exists(ids.offset(most_matches).limit(1)):
                return None
            found = self._among(ids, (first_day * DAY_MS, end_day * DAY_MS), found)
            if len(found) == self._count or (end_day := first_day) * DAY_MS <= self._from_ms:
                break
        return found

    def _among(self, ids: Select[int], span: Span, found: list[_Place]) -> list[_Place]:
        """Sort them by time alone, and then look closely at only as many as fill the page."""
        # The sums keep it on the ids.
        at_ms, is_of_org = findings.c.at_ms + 0, findings.c.org_id + "" == self._org_id
        query = select(findings.c.id).where(findings.c.id.in_(ids), is_of_org, at_ms < span[1])
        query = query.where(self._since(max(self._from_ms, span[0]), at_ms))
        ordered = self._reader.values(int, query.order_by(at_ms.desc(), findings.c.id.desc()))
        first, count = 0, self._count
        while first < len(ordered) and len(found) < self._count:
            some = self._passing.where(findings.c.id.in_(ordered[first : first + count]))
            found = self._in_series(sorted(found + self._reader.all(_Place, some), reverse=True))
            first, count = first + count, min(2 * count, FEW_MATCHES)
        return found

    def _merged(self, series_ids: Collection[int]) -> list[_Place]:
        """Read series by how recent they are, until none that is left can reach the page."""
        of_one = self._passing.where(findings.c.series_id == bindparam("of_series"))
        of_one = of_one.where(self._since(bindparam("from_ms"))).order_by(*_NEWEST_FIRST)
        of_one, heads = of_one.limit(self._count), sorted(self._heads([*series_ids]), reverse=True)
        # Unless some are passed over, the series' newest alone would fill a page back to then.
        guesses_ms = [at_ms for at_ms, _ in heads[self._count - 1 : self._count]]
        for from_ms in (*guesses_ms, self._from_ms):
            best = list[_Place]()
            for newest_ms, series_id in heads:
                if newest_ms < from_ms:
                    break
                more = self._reader.all(_Place, of_one, of_series=series_id, from_ms=from_ms)
                best = sorted(best + more, reverse=True)[: self._count]
                from_ms = best[-1].at_ms if len(best) == self._count else from_ms
            if len(best) == self._count:
                break
        return best

    def _heads(self, series_ids: list[int]) -> Iterator[tuple[int, int]]:
        """Yield when each series' newest finding in the span was recorded, with its id."""
        newest = select(findings.c.at_ms).where(findings.c.series_id == series.c.id)
        newest = newest.where(self._since(self._from_ms)).order_by(findings.c.at_ms.desc()).limit(1)
        for first in range(0, len(series_ids), FEW_MATCHES):
            these = series.c.id.in_(series_ids[first : first + FEW_MATCHES])
            query = select(newest.scalar_subquery(), series.c.id).where(these)
            rows = self._reader.all(tuple[int | None, int], query)
            yield from ((at_ms, id_) for at_ms, id_ in rows if at_ms is not None)


def _matching_series(reader: Reader, org_id: str, wanted: FindingFilter) -> set[int] | None:
    """Return the series that may have a match, or None if the filters rule none out."""
    equal = {
        "camera": wanted.camera,
        "label_bucket": label_bucket(wanted.label),
        "pipeline_id": wanted.pipeline_id,
        "pipeline_version": wanted.version,
    }
    conditions = [series.c[name] == value for name, value in equal.items() if value is not None]
    if wanted.kinds:
        conditions.append(series.c.kind.in_(wanted.kinds))
    if wanted.min_confidence is not None:
        conditions.append(series.c.confidence_tenths >= tenths(wanted.min_confidence))
    if (pattern := wanted.stream) is not None:
        stream = series.c.stream
        conditions.append(stream.is_not(None) if is_pattern(pattern) else stream == pattern)
    if wanted.seen_streams is not None:
        conditions.append(reader.is_among(series.c.stream, wanted.seen_streams))
    if not conditions:
        return None
    query = select(series.c.id, series.c.stream).where(series.c.org_id == org_id, *conditions)
    rows = reader.all(tuple[int, str], query)
    return {id_ for id_, name in rows if pattern is None or stream_fits(name, pattern)}


def _conditions(wanted: FindingFilter) -> Iterator[ColumnElement[bool]]:
    """Yield what a row must meet, besides its series and its time."""
    yield findings.c.corrected_by.is_(None)
    if wanted.label is not None:
        yield findings.c.label == wanted.label
    if wanted.min_confidence is not None:
        yield findings.c.confidence >= wanted.min_confidence
    yield from (findings.c.words.like(f"% {word} %") for word in wanted.words)
    file = select(files.c.id).where(files.c.id == findings.c.file_id, files.c.status != "deleted")
    if (wanted.from_ms, wanted.to_ms) != (None, None):
        file = file.where(files.c.recorded_at_ms.is_not(None))
    yield file.scalar_subquery().is_not(None)  # PostgreSQL may hash all files for an EXISTS
    yield _outweighing(wanted).limit(1).scalar_subquery().is_(None)


def _outweighing(wanted: FindingFilter) -> Select[int]:
    """Select the twins that count in a row's place: those that match too, or were thrown out."""
    twin = findings.alias("twin")
    rank = ("weight", "run_id", "id")
    query = select(twin.c.id).where(
        is_twin(twin), tuple_(*twin.c[rank]) > tuple_(*findings.c[rank])
    )
    matches: list[ColumnElement[bool]] = []
    if wanted.min_confidence is not None:
        matches.append(twin.c.confidence >= wanted.min_confidence)
    for column, value in (
        ("pipeline_id", wanted.pipeline_id),
        ("pipeline_version", wanted.version),
    ):
        if value is not None:
            matches.append(
                select(runs.c[column]).where(runs.c.id == twin.c.run_id).scalar_subquery() == value
            )
    return query.where(twin.c.corrected_by.is_not(None) | and_(*matches)) if matches else query

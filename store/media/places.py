"""Finds the files that were recorded near a place, newest first, by the grid's index."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, select

from store.database import Reader
from store.database.schema import FileRow, files, places, telemetry
from store.files.listing import FileFilter, kept_by
from store.files.model import load_files
from store.files.telemetry import MICRODEGREES
from store.media.readings import NO_END_MS, FileTelemetry, overlapping
from store.paging import PageRequest, RowPage
from store.telemetry.geography import Circle, cells_around, distance_m
from store.telemetry.readings import Fix

_MOST_TRIED = 2000  # for one page, which may then be short
_IDS_PER_READ = 64
_PAST_ALL_IDS = "g"
_IN_CELL = (
    select(places.c.file_id)
    .where(places.c.org_id == bindparam("org_id"), places.c.cell == bindparam("cell"))
    .where(places.c.file_id < bindparam("before"))
    .order_by(places.c.file_id.desc())
    .limit(_IDS_PER_READ)
)


class Passing(NamedTuple):
    """A file, and the moment at which it was nearest."""

    file: FileRow
    fix: Fix
    distance_m: float


def files_near(
    reader: Reader, org_id: str, page: PageRequest, wanted: FileFilter, circle: Circle
) -> RowPage[Passing]:
    """Cameras that use another's fixes follow that one. A cursor is its id, and a count of them."""
    last_id, _, skipped = str(page.after or _PAST_ALL_IDS).partition("_")
    found, kept, bounds = (
        list[Passing](),
        kept_by(reader, org_id, wanted, page.only),
        _bounds_of(circle),
    )
    # The file that the cursor names comes again, as some of its followers may be left.
    for number, lender in enumerate(_candidates(reader, org_id, circle, f"{last_id}0")):
        if number == _MOST_TRIED:
            return RowPage(found, f"{lender.id}_0")
        users = [lender, *_users_of(reader, lender)] if kept.may_have(lender) else []
        first = int(skipped) if lender.id == last_id and skipped.isdigit() else 0
        for count, file in enumerate(users[first:], first):
            if kept.has(reader, file) and (
                passing := _passing(reader, file, lender, circle, bounds)
            ):
                if len(found) == page.limit:
                    return RowPage(found, f"{lender.id}_{count}")
                found.append(passing)
    return RowPage(found, None)


def _candidates(reader: Reader, org_id: str, circle: Circle, before: str) -> Iterator[FileRow]:
    cells = cells_around(circle)
    while cells:
        by_cell = {
            c: reader.values(str, _IN_CELL, org_id=org_id, cell=c, before=before) for c in cells
        }
        ids = sorted({each for some in by_cell.values() for each in some}, reverse=True)
        rows = load_files(reader, ids := ids[:_IDS_PER_READ])
        yield from (rows[each] for each in ids if rows[each].status != "deleted")
        before = ids[-1] if ids else before
        cells = {
            c
            for c, some in by_cell.items()
            if len(some) == _IDS_PER_READ or min(some, default=before) < before
        }


def _users_of(reader: Reader, lender: FileRow) -> list[FileRow]:
    """Return the files that may use its fixes."""
    users = {each.id: each for each in overlapping(reader, lender, files.c.has_route.is_(False))}
    users |= load_files(reader, lender.sibling_ids or ())
    return [users[file_id] for file_id in sorted(users)]


def _bounds_of(circle: Circle) -> ColumnElement[bool]:
    north, east = (each * MICRODEGREES + 1 for each in circle.reach_deg)
    lat, lon = circle.lat * MICRODEGREES, circle.lon * MICRODEGREES
    bounds = [telemetry.c.north >= round(lat - north), telemetry.c.south <= round(lat + north)]
    if abs(lon) + east < 180 * MICRODEGREES:
        bounds += [telemetry.c.east >= round(lon - east), telemetry.c.west <= round(lon + east)]
    return and_(*bounds)


def _passing(
    reader: Reader, file: FileRow, lender: FileRow, circle: Circle, bounds: ColumnElement[bool]
) -> Passing | None:
    """Return when a file was nearest, if that is within the circle and by this lender's fix."""
    fixes = FileTelemetry(reader, file).stored_fixes(reader, (0, NO_END_MS), bounds)
    measured = ((distance_m(circle, fix), fix.t_ms, owner_id, fix) for owner_id, fix in fixes)
    nearest = min(measured, key=lambda each: each[:2], default=None)
    if nearest is None or nearest[0] > circle.radius_m or nearest[2] != lender.id:
        return None
    return Passing(file, nearest[3], nearest[0])

"""Where a file was recorded, and how it was shaken. Each fetch is in the audit log."""

from collections.abc import AsyncIterator
from typing import Literal, TypedDict
from xml.sax.saxutils import escape

from aiohttp import web
from pydantic import ConfigDict, Field

from api.http.inputs import Query
from api.http.media_urls import ClipSpan
from api.http.paging import Paged, next_cursor
from api.http.replies import Json, json_reply, stream_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Access, Routes
from fragline import resources as r
from fragline.outputs import Output
from fragline.spans import Span
from store.database.schema import FileRow
from store.files.model import check_not_deleted, get_file
from store.media import driving
from store.media.driving import shown_fix
from store.media.readings import NO_END_MS
from store.paging import RowPage

routes = Routes()

_LARGEST_PAGE = 10_000
_CSV_COLUMNS = tuple(r.Fix.__annotations__)
_MEDIA_TYPES = {"gpx": "application/gpx+xml", "csv": "text/csv"}


class _Asked(Paged, ClipSpan):
    model_config = ConfigDict(extra="ignore")  # such as a media token

    limit: int = Field(default=2000, ge=1, le=_LARGEST_PAGE, description="Of each kind.")
    format: Literal["json", "gpx", "csv"] = "json"


class FileRoute(TypedDict):
    fixes: list[r.Fix]
    summary: Output
    formats: list[str]


async def _audited_file(call: AuthenticatedRequest) -> FileRow:
    file = check_not_deleted(await call.database.read(get_file, call.org_id, call.id("file")))
    await call.record_fetch(file, "telemetry")
    return file


@routes.on(
    "GET",
    "/files/{file_id}/telemetry",
    access=Access.MEDIA_TOKEN,
    gives={"application/json": r.Telemetry} | dict.fromkeys(_MEDIA_TYPES.values(), str),
    needs="search",
)
async def get_file_telemetry(
    call: AuthenticatedRequest, query: Query[_Asked]
) -> web.StreamResponse:
    """Its own, or else its vehicle's for that time. As `gpx` or `csv`, all the span's fixes."""
    asked = query.read()
    start_ms = max(asked.start_ms, int(asked.by_number().after or 0))
    span = (min(start_ms, NO_END_MS), min(asked.end_ms, NO_END_MS))
    file = await _audited_file(call)
    if asked.format != "json":
        fixes = _all_fixes(call, file, span)
        text = _as_gpx(file, fixes) if asked.format == "gpx" else _as_csv(fixes)
        headers = {
            "Content-Type": _MEDIA_TYPES[asked.format],
            "Content-Disposition": f'attachment; filename="{file.id}.{asked.format}"',
        }
        return await stream_reply(call.request, (each.encode() async for each in text), headers)
    page = await call.database.read(driving.page_of, file, span, asked.limit)
    shown: r.Telemetry = {
        "fixes": [shown_fix(fix) for fix in page.fixes],
        "accelerations": [{"t_ms": t, "x": x, "y": y, "z": z} for t, x, y, z in page.accelerations],
        "next_cursor": next_cursor(RowPage([], page.next_ms)),
    }
    return json_reply(shown)


async def _all_fixes(
    call: AuthenticatedRequest, file: FileRow, span: Span
) -> AsyncIterator[list[r.Fix]]:
    start_ms: int | None = span[0]
    while start_ms is not None:
        page = await call.database.read(driving.page_of, file, (start_ms, span[1]), _LARGEST_PAGE)
        yield [shown_fix(fix) for fix in page.fixes]
        start_ms = page.next_ms


async def _as_csv(pages: AsyncIterator[list[r.Fix]]) -> AsyncIterator[str]:
    yield ",".join(_CSV_COLUMNS) + "\r\n"
    async for fixes in pages:
        rows = (["" if each is None else str(each) for each in fix.values()] for fix in fixes)
        yield "".join(",".join(row) + "\r\n" for row in rows)


async def _as_gpx(file: FileRow, pages: AsyncIterator[list[r.Fix]]) -> AsyncIterator[str]:
    name = escape("".join(filter(str.isprintable, file.filename)))
    yield (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<gpx version="1.1" creator="Fragline" xmlns="http://www.topografix.com/GPX/1/1">\n'
        f"<trk><name>{name}</name><trkseg>\n"
    )
    async for fixes in pages:
        yield "".join(map(_point_of, fixes))
    yield "</trkseg></trk>\n</gpx>\n"


def _point_of(fix: r.Fix) -> str:
    time = f"<time>{fix['at']}</time>" if fix["at"] else ""
    return f'<trkpt lat="{fix["lat"]:.7f}" lon="{fix["lon"]:.7f}">{time}</trkpt>\n'


@routes.on("GET", "/files/{file_id}/route", needs="search")
async def get_file_route(call: AuthenticatedRequest) -> Json[FileRoute]:
    """Few enough fixes to draw, and what the `telemetry` step would say with its defaults."""
    file = check_not_deleted(await call.database.read(get_file, call.org_id, call.id("file")))
    fixes, summary, formats = await call.database.read(driving.route_of, file)
    if formats:
        await call.record_fetch(file, "telemetry")
    return json_reply({"fixes": [*map(shown_fix, fixes)], "summary": summary, "formats": formats})

"""A stream's health, and which of its times are on the server or on a card."""

from collections.abc import Sequence

from pydantic import Field

from api import views
from api.http.inputs import Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from api.http.times import Period
from api.routes.upload.new_files import stream_in_path
from fragline import resources as r
from fragline.validation import MAX_SAFE_INTEGER
from store.access import sight
from store.clock.times import iso_time_or_none
from store.database import Reader
from store.database.schema import streams
from store.fleet import health
from store.fleet.coverage import coverage_of
from store.streams import is_connected

routes = Routes()


class _Listing(Paged):
    silent_for_ms: int | None = Field(
        default=None,
        ge=0,
        le=MAX_SAFE_INTEGER,
        description="Only those not heard from for so long.",
    )


class _Covered(Period):
    with_files: bool = Field(default=False, description="Also say which file has each time.")


@routes.on("GET", "/streams", needs="search")
async def list_streams(
    call: AuthenticatedRequest, query: Query[_Listing]
) -> Json[r.Page[r.Stream]]:
    """The last to begin a file comes first. `last_file` is deleted only if all its files are."""
    asked, now_ms = query.read(), call.database.clock()
    since_ms = None if asked.silent_for_ms is None else now_ms - asked.silent_for_ms
    seen = await call.seen(asked.by_text(), sight.of_streams, streams.c.name)
    found, page = await call.database.read(health.page_of_streams, call.org_id, seen, since_ms)
    return list_reply(await call.database.read(_shown, found, now_ms), page)


@routes.on("GET", "/streams/{stream}", needs="search")
async def get_stream_health(call: AuthenticatedRequest) -> Json[r.Stream]:
    found = await call.database.read(health.get_stream, call.org_id, stream_in_path(call))
    return json_reply((await call.database.read(_shown, [found], call.database.clock()))[0])


@routes.on("GET", "/streams/{stream}/coverage", needs="search")
async def get_stream_coverage(
    call: AuthenticatedRequest, query: Query[_Covered]
) -> Json[r.Coverage]:
    """For each camera, the spans that are on the server or only on a card. At most 31 days."""
    asked, stream = query.read(), stream_in_path(call)
    span = asked.span(most_hours=31 * 24 + 1)
    return json_reply(
        await call.database.read(coverage_of, call.org_id, stream, span, asked.with_files)
    )


def _shown(reader: Reader, found: Sequence[health.Health], now_ms: int) -> list[r.Stream]:
    rows = [each.last_file for each in found if each.last_file]
    files = {file["id"]: file for file in views.files(reader, rows)}
    return [
        {
            "name": stream.name,
            "connected": is_connected(stream, now_ms),
            "error": stream.error or (file.error if file else None),
            "last_file": files[file.id] if file else None,
            "run_id": run_id,
            "last_seen_at": iso_time_or_none(stream.last_seen_ms or None),
            "backlog_bytes": sum(card.backlog_bytes for card in cards) if cards else None,
            "month_bytes": sum(health.month_bytes_of(card, now_ms) for card in cards)
            if cards
            else None,
            "card": health.shown_card(cards, now_ms),
        }
        for stream, file, run_id, cards in found
    ]

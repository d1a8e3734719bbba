"""Clips: a span of a stream by time of day, as one file for each camera."""

from typing import Annotated

from pydantic import Field

from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import IDEMPOTENCY_KEY, Routes
from api.http.times import HOUR_MS, Period
from api.routes.media.holds import NewHold, Reason
from fragline import resources as r
from fragline.errors import Refusal
from fragline.validation import Integer, Label, Name, StrictModel, Uuid, issue
from store.access import devices, sight
from store.clips import model, planning
from store.clock.times import time_of_day_ms
from store.database.schema import clips

routes = Routes()

_DAY_MS = 24 * HOUR_MS
_MOST_DAYS_AHEAD = 7


class _NewClip(Period, StrictModel):
    stream: Name
    cameras: Annotated[list[Name], Field(min_length=1, max_length=32)] | None = None
    pipeline_id: Uuid | None = None
    hold: Reason | NewHold | None = Field(default=None, description="Why its files are held.")
    # The default outlasts a month's budget that is used up.
    wait_ms: Integer = Field(
        default=45 * _DAY_MS,
        ge=0,
        le=366 * _DAY_MS,
        description="After so long it is made of what has come.",
    )


class _Listing(Paged):
    stream: Label | None = None
    status: r.ClipStatus | None = None


@routes.on("POST", "/clips", statuses=(201, 200), headers=[IDEMPOTENCY_KEY], needs="change")
async def create_clip(call: AuthenticatedRequest, body: JsonBody[_NewClip]) -> Json[r.Clip]:
    """At most an hour. What is only on a card is fetched, and what is still to come is awaited."""
    given = await body.read()
    devices.check_stream(call.key, given.stream)
    span = given.span(most_hours=1)
    if span[1] - time_of_day_ms(call.database.clock()) > _MOST_DAYS_AHEAD * _DAY_MS:
        message = f"The span ends more than {_MOST_DAYS_AHEAD} days from now. Check its date."
        raise Refusal("invalid_request", message, [issue(("to",), "out_of_range", message)])
    cameras = given.cameras and list(dict.fromkeys(given.cameras))
    reason = given.hold.reason if isinstance(given.hold, NewHold) else given.hold
    asked = planning.ClipRequest(
        given.stream, *span, cameras, given.pipeline_id, reason, given.wait_ms
    )
    clip, is_new = await call.database.write(
        planning.create_clip, call.org_id, asked, call.actor, call.idempotency_key()
    )
    return created_reply(await call.database.read(model.shown_clip, clip), is_new)


@routes.on("GET", "/clips", needs="search")
async def list_clips(call: AuthenticatedRequest, query: Query[_Listing]) -> Json[r.Page[r.Clip]]:
    asked = query.read()
    filters = asked.model_dump(include={"stream", "status"}, exclude_none=True)
    seen = await call.seen(asked.by_text(), sight.of_streams, clips.c.stream)
    page = await call.database.read(model.list_clips, call.org_id, seen, filters)
    return list_reply(await call.database.read(model.shown_clips, page.rows), page)


@routes.on("GET", "/clips/{clip_id}", needs="search")
async def get_clip(call: AuthenticatedRequest) -> Json[r.Clip]:
    clip = await call.database.read(model.get_clip, call.org_id, call.id("clip"))
    return json_reply(await call.database.read(model.shown_clip, clip))


@routes.on("POST", "/clips/{clip_id}/cancel", needs="change")
async def cancel_clip(call: AuthenticatedRequest) -> Json[r.Clip]:
    """Withdraws what was asked of devices. To remove a clip that is ready, delete its files."""
    clip = await call.database.write(model.cancel_clip, call.org_id, call.id("clip"), call.actor)
    return json_reply(await call.database.read(model.shown_clip, clip))

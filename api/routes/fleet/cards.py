"""What a device calls to report its card and to answer requests. See docs/reference/devices.md."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from api.http.inputs import JsonBody, Query, valid
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, Access, Routes
from api.http.times import TimeMs
from api.routes.upload.new_files import (
    CardPath,
    Labels,
    SeenOnCard,
    Timezone,
    shown_file,
    stream_in_path,
)
from fragline import resources as r
from fragline.errors import Refusal
from fragline.mp4.cameras import MAX_CAMERAS
from fragline.validation import MAX_SAFE_INTEGER, Integer, StrictModel, Uuid
from store.access.devices import device_of
from store.clips import planning
from store.files.clock_clues import named_clues
from store.files.wall_clock import WallClock
from store.fleet import cards, requests
from store.telemetry.formats.headers import HeaderFacts

routes = Routes()
_on = partial(routes.on, roles=FOR_UPLOADERS, access=Access.DEVICE)

_CARD = "/streams/{stream}/cards/{card}"
_MOST_CHANGES = 1000
_MAX_REPORT_BYTES = 4 << 20

_Id = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
_Count = Annotated[Integer, Field(ge=0, le=1 << 48)]
_LengthMs = Annotated[Integer, Field(ge=0, le=cards.LONGEST_RECORDING_MS)]


class _Named(StrictModel):
    card: _Id


class _CardRecording(SeenOnCard):
    """One with no `length_ms` is still being written. `file_id` has all of it."""

    id: _Id
    path: CardPath
    length_ms: _LengthMs | None = None
    byte_size: _Count = 0
    camera_count: Integer = Field(default=1, ge=1, le=MAX_CAMERAS)
    file_id: Uuid | None = None
    # From an MP4's header.
    created_s: _Count = 0
    stamping: list[Literal["utc", "local", "end"]] = Field(default=[], max_length=3)
    creation_date: TimeMs | None = None

    def listed(self, timezone: str, kind: str | None) -> cards.Listed:
        seen = self.on_card(self.path, timezone)
        clues = replace(named_clues(seen.named_at, timezone), length_ms=self.length_ms)
        clock = WallClock.of(None, clues, self.modified_at)
        clock.note_header(self.created_s)
        is_utc, is_local, is_end = (each in self.stamping for each in ("utc", "local", "end"))
        clock.note_facts(HeaderFacts(is_utc, is_local, is_end, self.creation_date))
        told = (self.camera or seen.camera, self.camera_count, kind or seen.kind, self.length_ms)
        return cards.Listed(self.id, self.path, *told, self.file_id, clock)


class _CardHealth(StrictModel):
    state: r.CardState = "ok"
    send: r.SendPolicy = "all"
    timezone: Timezone = "UTC"
    labels: Labels = Field(default={})
    recording_count: _Count = 0
    unsent_bytes: _Count = 0
    backlog_bytes: _Count = 0
    free_bytes: _Count | None = None
    total_bytes: _Count | None = None
    budget_bytes: _Count | None = None
    month: str = Field(default="", pattern=r"^([0-9]{4}-[0-9]{2})?$")
    month_bytes: _Count = 0


class _CardReport(_CardHealth):
    after: _Id | None = Field(default=None, description="The list that it changes, or none.")
    listing: _Id = Field(description="The device's name for the list that results.")
    is_complete: bool = True
    changed: list[_CardRecording] = Field(default=[], max_length=_MOST_CHANGES)
    removed: list[_Id] = Field(default=[], max_length=_MOST_CHANGES)


class _Awaited(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: int | None = Field(default=None, ge=0, le=MAX_SAFE_INTEGER, description="A `version`.")
    wait_s: float = Field(default=55, ge=0, le=55)


class _Declining(StrictModel):
    reason: requests.Answer


class _NewExcerpt(StrictModel):
    """The span of the recording that will be sent: that asked for, from a keyframe on."""

    start_ms: _LengthMs
    end_ms: _LengthMs
    format: Literal["mp4", "ts"]


def _card_of(call: AuthenticatedRequest) -> cards.CardName:
    name = valid(_Named, {"card": call.request.match_info["card"]}).card
    return cards.CardName(call.org_id, device_of(call.key), stream_in_path(call), name)


@_on("POST", _CARD)
async def report_card(
    call: AuthenticatedRequest, body: JsonBody[_CardReport]
) -> Json[r.FootageRequests]:
    """Takes the changes to a card's list of recordings, and gives what is asked of the card."""
    name, given = _card_of(call), await body.read(limit_bytes=_MAX_REPORT_BYTES)
    changed = [each.listed(given.timezone, given.labels.get("kind")) for each in given.changed]
    health = given.model_dump(include=set(_CardHealth.model_fields))
    report = cards.Report(
        given.after, given.listing, given.is_complete, changed, given.removed, health
    )
    return json_reply(await call.database.write(planning.take_report, name, report))


@_on("GET", f"{_CARD}/requests", statuses=(200, 204), gives={"application/json": r.FootageRequests})
async def await_footage_requests(
    call: AuthenticatedRequest, query: Query[_Awaited]
) -> web.Response:
    """A heartbeat. It answers once the version is other than `after`, or else with a 204."""
    card_id, asked, database = _card_of(call).id, query.read(), call.database
    version = await database.write(cards.note_heartbeat, card_id)
    if version == asked.after:
        if not await call.services.request_watch.until_changed(card_id, version, asked.wait_s):
            return web.Response(status=204)
        if not await database.read_inline(call.is_still_allowed):
            raise Refusal("unauthorized", "The key was revoked.")
    return json_reply(await database.read(requests.asked_of, card_id))


@_on("POST", f"{_CARD}/requests/{{request_id}}/decline")
async def decline_footage_request(
    call: AuthenticatedRequest, body: JsonBody[_Declining]
) -> Json[r.FootageRequests]:
    """Says why it is not sent. One that is over the budget stays open."""
    card_id, reason = _card_of(call).id, (await body.read()).reason
    await call.database.write(requests.decline, card_id, call.id("request"), reason)
    return json_reply(await call.database.read(requests.asked_of, card_id))


@_on("POST", f"{_CARD}/requests/{{request_id}}/excerpt", statuses=(201, 200))
async def create_excerpt(call: AuthenticatedRequest, body: JsonBody[_NewExcerpt]) -> Json[r.File]:
    """Makes the file that answers a request, or gives it again. Its bytes then go by tus."""
    card_id, given = _card_of(call).id, await body.read()
    excerpt = (call.id("request"), (given.start_ms, given.end_ms), given.format)
    sender = (call.key.name, call.services.settings.limits)
    file, is_new = await call.database.write(requests.begin_excerpt, card_id, *excerpt, *sender)
    return created_reply(await shown_file(call, file), is_new)

"""Finding, correcting and deleting files."""

import asyncio
from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from api import views
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, Access, Routes
from api.http.times import TimeMs, check_in_order
from api.routes.upload.new_files import Labels, as_seen, shown_file
from fragline import resources as r
from fragline.errors import Refusal
from fragline.resources import FileStatus
from fragline.validation import Label, Name, StrictModel, Uuid, without_nul
from scheduler.control import delete
from store.access import devices, sight
from store.clock.times import iso_time
from store.custody.edits import edit_file
from store.custody.purge import purge
from store.files import listing
from store.files import model as files
from store.files.new_files import MAX_LABELS
from store.media.driving import shown_fix
from store.media.places import files_near
from store.telemetry.geography import MAX_RADIUS_M, Circle

routes = Routes()

_LabelFilter = Annotated[str, Field(max_length=1024), AfterValidator(without_nul)]


def _circle_of(text: str) -> Circle:
    try:
        lat, lon, radius_m = map(float, text.split(","))
    except ValueError:
        raise PydanticCustomError("invalid_value", "It is LAT,LON,METRES: 52.5,13.4,200") from None
    if not (abs(lat) <= 90 and abs(lon) <= 180 and 0 < radius_m <= MAX_RADIUS_M):
        message = (
            f"A latitude is within 90, a longitude within 180, and metres up to {MAX_RADIUS_M}"
        )
        raise PydanticCustomError("out_of_range", message)
    return Circle(lat, lon, radius_m)


def _usable_place(text: str) -> str:
    _circle_of(text)
    return text


class _Edits(StrictModel):
    """What is left out stays. Null clears a stream or a camera. `labels` replaces them all."""

    recorded_at: TimeMs = 0
    stream: Name | None = None
    camera: Name | None = None
    labels: Labels | None = None


class _Listing(Paged):
    status: FileStatus | None = None
    stream: Label | None = Field(default=None, description="A name, or a pattern such as truck-*.")
    label: list[_LabelFilter] = Field(default=[], max_length=MAX_LABELS)
    recorded_from: TimeMs | None = None
    recorded_to: TimeMs | None = None
    source_file_id: Uuid | None = None
    include_deleted: bool = True
    camera: Label | None = None
    held: bool | None = Field(default=None, description="By a hold of its own, or its source's.")
    near: Annotated[Label, AfterValidator(_usable_place)] | None = Field(
        default=None, description="LAT,LON,METRES. Each file then has `nearest`."
    )


@routes.on("GET", "/files", needs="list_files")
async def list_files(call: AuthenticatedRequest, query: Query[_Listing]) -> Json[r.Page[r.File]]:
    """A `label` is `NAME=VALUE`, or `NAME` for any value. A file must have each that is given."""
    asked = query.read()
    pairs = (each.partition("=") for each in asked.label if each)
    labels = [(name, value if has_value else None) for name, has_value, value in pairs]
    check_in_order("recorded_from", asked.recorded_from, "recorded_to", asked.recorded_to)
    times_ms = (asked.recorded_from, asked.recorded_to)
    wanted = listing.FileFilter(
        asked.status,
        asked.stream,
        labels,
        *times_ms,
        asked.source_file_id,
        asked.include_deleted,
        asked.camera,
        asked.held,
    )
    if asked.near is not None or (asked.held is not None and not call.sees_holds):
        call.check_may("search")
    if not (asked.held or call.may("watch")):
        raise Refusal("forbidden", "An 'audit' key lists only held files. Ask for held=true.")
    seen = await call.seen(asked.by_text(), sight.of_files)
    if asked.near is None:
        page = await call.database.read(listing.list_files, call.org_id, seen, wanted)
        listed = await call.database.read(views.files, page.rows)
        return list_reply((as_seen(call, file) for file in listed), page)
    searched = (call.org_id, seen, wanted, _circle_of(asked.near))
    passings = await call.database.read(files_near, *searched)
    shown = await call.database.read(views.files, [each.file for each in passings.rows])
    await asyncio.gather(*(call.record_fetch(each.file, "place") for each in passings.rows))
    for file, (_, fix, distance_m) in zip(shown, passings.rows, strict=True):
        at = shown_fix(fix)["at"]
        file["nearest"] = {"t_ms": fix.t_ms, "at": at, "distance_m": round(distance_m, 1)}
    return list_reply(shown, passings)


@routes.on("PATCH", "/files/{file_id}", needs="change")
async def update_file(call: AuthenticatedRequest, body: JsonBody[_Edits]) -> Json[r.File]:
    """Corrects where and when it was recorded. All but `camera` hold for its other cameras too."""
    file_id, wanted = call.id("file"), (await body.read()).model_dump(exclude_unset=True)
    if "recorded_at" in wanted:
        wanted["recorded_at_ms"] = wanted.pop("recorded_at")
    if "stream" in wanted:
        devices.check_stream(call.key, wanted["stream"])
    if "labels" in wanted:
        wanted["labels"] = wanted["labels"] or None
    file = await call.database.write(edit_file, call.org_id, file_id, wanted, call.actor)
    return json_reply(await shown_file(call, file))


@routes.on(
    "GET",
    "/files/{file_id}",
    FOR_UPLOADERS,
    Access.DEVICE,
    takes_upload_token=True,
    needs="get_files",
)
async def get_file(call: AuthenticatedRequest) -> Json[r.File]:
    file = await call.database.read(files.get_file, call.org_id, call.id("file"))
    return json_reply(await shown_file(call, file))


@routes.on("POST", "/files/{file_id}/verify", FOR_UPLOADERS, Access.DEVICE)
async def verify_file(call: AuthenticatedRequest) -> Json[r.FileVerification]:
    """Rehashes the stored bytes, and gives the SHA-256 of the content, or 409 `media_damaged`."""
    file = await call.database.read(files.get_file, call.org_id, call.id("file"))
    sha256, byte_size, at_ms = await call.services.content_hasher.rehash(file)
    return json_reply(
        {
            "file_id": file.id,
            "sha256": sha256,
            "byte_size": byte_size,
            "verified_at": iso_time(at_ms),
        }
    )


@routes.on("POST", "/files/{file_id}/delete", needs="change")
async def delete_file(call: AuthenticatedRequest) -> Json[r.File]:
    """Cancels its open runs, and removes its media, its outputs and the files made from it."""
    asked = (call.org_id, call.id("file"), call.actor)
    deleted = await call.database.write(delete.delete_file, *asked)
    # Should this fail, the answer is a 503, and the scheduler goes on trying.
    await purge(call.services.store, deleted)
    return json_reply(await shown_file(call, deleted[0]))

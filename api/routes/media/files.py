"""Finding and deleting files."""

from typing import Annotated

from pydantic import AfterValidator, Field

from api import views
from api.http.inputs import Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, Access, Routes
from api.routes.upload.new_files import MAX_LABELS, TimeMs, check_in_order
from fragline import resources as r
from fragline.resources import FileStatus
from fragline.validation import Label, Uuid, without_nul
from scheduler.control import delete
from store.clock.times import iso_time
from store.custody.purge import purge
from store.files import model as files

routes = Routes()

_LabelFilter = Annotated[str, Field(max_length=1024), AfterValidator(without_nul)]


class _Listing(Paged):
    status: FileStatus | None = None
    stream: Label | None = Field(default=None, description="A name, or a pattern such as truck-*.")
    label: list[_LabelFilter] = Field(default=[], max_length=MAX_LABELS)
    recorded_from: TimeMs | None = None
    recorded_to: TimeMs | None = None
    source_file_id: Uuid | None = None
    include_deleted: bool = True


@routes.on("GET", "/files")
async def list_files(call: AuthenticatedRequest, query: Query[_Listing]) -> Json[r.Page[r.File]]:
    """A `label` is `NAME=VALUE`, or `NAME` for any value. A file must have each that is given."""
    asked = query.read()
    pairs = (each.partition("=") for each in asked.label if each)
    labels = [(name, value if has_value else None) for name, has_value, value in pairs]
    check_in_order("recorded_from", asked.recorded_from, "recorded_to", asked.recorded_to)
    times_ms = (asked.recorded_from, asked.recorded_to)
    wanted = files.FileFilter(
        asked.status, asked.stream, labels, *times_ms, asked.source_file_id, asked.include_deleted
    )
    page = await call.database.read(files.list_files, call.org_id, asked.by_text(), wanted)
    return list_reply(map(views.file, page.rows), page)


@routes.on("GET", "/files/{file_id}", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True)
async def get_file(call: AuthenticatedRequest) -> Json[r.File]:
    file = await call.database.read(files.get_file, call.org_id, call.id("file"))
    return json_reply(views.file_for(file, call.is_only_uploader))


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


@routes.on("POST", "/files/{file_id}/delete")
async def delete_file(call: AuthenticatedRequest) -> Json[r.File]:
    """Cancels its open runs, and removes its media, its outputs and the files made from it."""
    asked = (call.org_id, call.id("file"), call.actor)
    deleted = await call.database.write(delete.delete_file, *asked)
    # Should this fail, the answer is a 503, and the scheduler goes on trying.
    await purge(call.services.store, deleted)
    return json_reply(views.file(deleted[0]))

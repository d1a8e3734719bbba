"""What a card holds beside a recording: its sidecars, and the other folders that it is in."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from aiohttp import web

from api import views
from api.http.inputs import JsonBody, valid
from api.http.replies import Json, created_reply, json_reply, ranged_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, INGEST_ONLY, RANGE, Access, Routes
from api.routes.upload.fragments import DIGEST, declared_sha256
from api.routes.upload.new_files import CardPath, shown_file
from fragline import resources as r
from fragline.cards.sidecars import MAX_SIDECAR_BYTES
from fragline.errors import Refusal
from fragline.validation import Name, StrictModel
from ingest.fragments.body import Spooled
from store.custody.edits import note_path
from store.files.attachments import attach, attachments_of, find_attachment
from store.files.model import check_not_deleted, get_file
from store.media.integrity import item_of
from store.media.tracks import Rendition
from store.telemetry.findings import of_sidecar

routes = Routes()

_PATH = "/files/{file_id}/attachments"


class _Named(StrictModel):
    name: Name


class _Place(StrictModel):
    path: CardPath
    kind: Name


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_SIDECAR_BYTES:
        raise Refusal("too_large", f"An attachment has at most {MAX_SIDECAR_BYTES >> 20} MiB.")


@routes.on(
    "PUT",
    _PATH + "/{name}",
    INGEST_ONLY,
    Access.DEVICE,
    takes_upload_token=True,
    takes="application/octet-stream",
    headers=[DIGEST],
    statuses=(201, 200),
)
async def put_file_attachment(call: AuthenticatedRequest) -> Json[r.Attachment]:
    """Its telemetry is read. Other bytes under the same name are kept beside the first."""
    file = check_not_deleted(await call.database.read(get_file, call.org_id, call.id("file")))
    name, store = valid(_Named, {"name": call.request.match_info["name"]}).name, call.services.store
    sha256 = declared_sha256(call.request, _check_size)
    with Spooled(call.services.spool, check=_check_size) as body:
        await body.receive(call.chunks())
        await body.finish()
        if body.hex_digest != sha256:
            raise Refusal("digest_mismatch")
        found = await asyncio.to_thread(of_sidecar, name, await body.read(0, body.size))
        blob = await store.put_body(file.first_camera_id or file.id, body.source, sha256)
    commit = partial(attach, file_id=file.id, name=name, body=blob, found=found)
    row = await store.commit([blob.extent], commit)
    if not (is_new := row.blob_key == blob.extent.blob_key):
        await store.discard([blob.extent])
    return created_reply(views.attachment(row), is_new)


@routes.on("GET", _PATH, FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True, needs="search")
async def list_file_attachments(call: AuthenticatedRequest) -> Json[r.Page[r.Attachment]]:
    """Oldest first, on one page."""
    file = check_not_deleted(await call.database.read(get_file, call.org_id, call.id("file")))
    rows = await call.database.read(attachments_of, file)
    return json_reply({"data": [*map(views.attachment, rows)], "next_cursor": None})


@routes.on(
    "GET",
    _PATH + "/{name}",
    statuses=(200, 206),
    headers=[RANGE],
    gives={"application/octet-stream": bytes},
    needs="search",
)
async def get_file_attachment(call: AuthenticatedRequest) -> web.StreamResponse:
    """`name` is an attachment's id, or a name, which gives the newest that has it."""
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    row = await call.database.read(find_attachment, file, call.request.match_info["name"])

    async def read(offset: int, size: int) -> AsyncIterator[bytes]:
        yield await call.services.store.media.verified.read(item_of(row), offset, size)

    await call.record_fetch(file, "attachment")
    return await ranged_reply(
        call.request, Rendition(row.byte_size, read), "application/octet-stream"
    )


@routes.on("POST", "/files/{file_id}/paths", FOR_UPLOADERS, Access.DEVICE)
async def add_file_path(call: AuthenticatedRequest, body: JsonBody[_Place]) -> Json[r.File]:
    """Says that the card has it there too. The file takes a path whose `kind` says more."""
    place = await body.read()
    told = (call.org_id, call.id("file"), place.path, place.kind, call.actor)
    return json_reply(await shown_file(call, await call.database.write(note_path, *told)))

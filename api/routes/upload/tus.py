"""tus 1.0.0, for the uploaders of phones and browsers. See docs/reference/whole-files.md."""

from email.utils import formatdate
from functools import partial

from aiohttp import web
from pydantic import Field

from api.http.cors import preflight_headers
from api.http.inputs import valid
from api.http.request import AuthenticatedRequest, Request
from api.http.routing import (
    API_PREFIX,
    BYTE_COUNT,
    FOR_UPLOADERS,
    IDEMPOTENCY_KEY,
    INGEST_ONLY,
    Access,
    Header,
    Routes,
)
from api.http.times import TimeMs
from api.routes.upload.tus_headers import ALGORITHMS, checksum_of, facts_of, metadata_of
from api.server.services import SERVICES
from api.server.settings import Role
from fragline.errors import Refusal
from fragline.validation import Label, StrictModel
from ingest.byte_stream.resumable import ResumableIntake, create_tus_file
from ingest.fragments.body import Spooled
from scheduler.control.delete import delete_file, delete_open_upload
from store.access import devices
from store.clock.times import time_of_day_ms
from store.custody.purge import purge
from store.database.schema import FileRow
from store.files import byte_streams
from store.files.model import get_file, lock_file

routes = Routes()
keyless_routes = Routes()
open_routes = web.RouteTableDef()

PREFIX = f"{API_PREFIX}/tus"
VERSION = "1.0.0"

_MEDIA_TYPE = "application/offset+octet-stream"
_OFFERS = {
    "Tus-Version": VERSION,
    "Tus-Extension": "creation,creation-defer-length,checksum,termination,expiration",
    "Tus-Checksum-Algorithm": ",".join(ALGORITHMS),
    "Tus-Max-Size": str(byte_streams.MAX_FILE_BYTES),
}
_EXPOSED = (
    *("Location", "Retry-After", "Tus-Resumable", *_OFFERS),
    *(f"Upload-{name}" for name in ("Offset", "Length", "Defer-Length", "Metadata", "Expires")),
    *(f"Upload-{name}" for name in ("Watermark-Ms", "Fragment-Count", "Index-Offset")),
)

_RESUMABLE = Header(
    "Tus-Resumable", "The protocol's version.", {"type": "string", "const": VERSION}, True
)
_OFFSET = Header("Upload-Offset", "How many bytes the server has.", BYTE_COUNT, True)
_LENGTH = Header("Upload-Length", "The size of the file.", BYTE_COUNT)
_DEFERRAL = Header(
    "Upload-Defer-Length", "The size is not known yet.", {"type": "integer", "const": 1}
)
_METADATA = Header(
    "Upload-Metadata", "`filename`, `pipeline`, `stream`, `camera`, `labels`, `recorded_at`."
)
_CHECKSUM = Header("Upload-Checksum", "An algorithm, a space, and the body's hash in Base64.")
_RECORDED_UNTIL = Header("Recorded-Until", "When the recording ended, in ISO 8601.")
_EXPIRES = Header("Upload-Expires", "When an idle upload is ended.")
_WATERMARK = Header("Upload-Watermark-Ms", "The file's watermark.", BYTE_COUNT)
_FRAGMENTS = Header("Upload-Fragment-Count", "The file's `fragment_count`.", BYTE_COUNT)
_INDEX = Header("Upload-Index-Offset", "Where an index that was sent ahead belongs.", BYTE_COUNT)
_PROGRESS = (_OFFSET, _EXPIRES, _WATERMARK, _FRAGMENTS, _INDEX)
_LOCATION = Header("Location", "Its last part is the file's id.", is_required=True)
_OVERRIDE = Header(
    "X-HTTP-Method-Override",
    "The method that is meant, whose headers and body go with it.",
    {"type": "string", "enum": ["HEAD", "PATCH", "DELETE"]},
    True,
)


def is_tus(request: web.Request) -> bool:
    return request.path == PREFIX or request.path.startswith(f"{PREFIX}/")


def add_tus_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Add tus's headers to an answer or a refusal. With no origins listed, any page may call."""
    response.headers["Tus-Resumable"] = VERSION
    response.headers["Cache-Control"] = "no-store"
    if not request.app[SERVICES].settings.allowed_origins:
        response.headers["Access-Control-Allow-Origin"] = "*"
    response.headers["Access-Control-Expose-Headers"] = ", ".join(_EXPOSED)
    if response.status == 412:
        response.headers["Tus-Version"] = VERSION
    # After any other answer to a HEAD, tus-js-client starts the whole upload again.
    if response.status == 503 and _method_of(request) == "HEAD":
        response.set_status(Refusal("upload_locked").status)
    # tus-java-client, which Android's is built on, starts afresh on a 404 and never on a 410.
    if response.status == 410 and _method_of(request) == "HEAD":
        response.set_status(404)


@keyless_routes.on("OPTIONS", "/tus", tuple(Role), Access.OPEN, statuses=(204,), gives={})
async def describe_tus(visit: Request) -> web.StreamResponse:
    """The versions, extensions and limits, as headers."""
    return await _describe(visit.request)


@open_routes.options(PREFIX + "/{rest:.*}")
async def _describe(request: web.Request) -> web.Response:
    allowed = preflight_headers(request, ("POST", "HEAD", "PATCH", "DELETE", "OPTIONS"))
    return web.Response(status=204, headers=_OFFERS | allowed)


class _Run(StrictModel):
    pipeline: Label | None = None


class _Ending(StrictModel):
    recorded_until: TimeMs | None = Field(alias="Recorded-Until")


def _method_of(request: web.Request) -> str:
    return request.headers.get("X-HTTP-Method-Override", request.method).upper()


def _check_version(request: web.Request) -> None:
    if request.headers.get("Tus-Resumable") != VERSION:
        raise Refusal("tus_version_unsupported")


def _reply(call: AuthenticatedRequest, file: FileRow, status: int, **headers: str) -> web.Response:
    headers["Upload-Offset"] = str(file.received_bytes)
    headers[_WATERMARK.name] = str(file.watermark_ms)
    headers[_FRAGMENTS.name] = str(file.fragment_count)
    if file.index_offset is not None:
        headers[_INDEX.name] = str(file.index_offset)
    if byte_streams.is_open(file):
        expires_ms = file.updated_at_ms + call.services.settings.idle_upload_ms
        headers["Upload-Expires"] = formatdate(time_of_day_ms(expires_ms) / 1000, usegmt=True)
    return web.Response(status=status, headers=headers)


_create_on = partial(
    routes.on,
    "POST",
    roles=FOR_UPLOADERS,
    access=Access.DEVICE,
    statuses=(201,),
    gives={},
    headers=[_RESUMABLE, _LENGTH, _DEFERRAL, _METADATA, IDEMPOTENCY_KEY],
    reply_headers=[_LOCATION, *_PROGRESS],
)


@_create_on("/tus")
@_create_on("/tus/")
async def create_tus_upload(call: AuthenticatedRequest) -> web.Response:
    """Send either `Upload-Length` or `Upload-Defer-Length`."""
    _check_version(request := call.request)
    if "Upload-Concat" in request.headers:  # or each part would become a file of its own
        message = "Uploads cannot be joined from parts. Turn the client's parallel uploads off."
        raise Refusal("bad_request", message)
    total_bytes, deferral = call.byte_count("Upload-Length"), "Upload-Defer-Length"
    if request.headers.get(deferral) != (None if total_bytes is not None else "1"):
        raise Refusal("bad_request", f"Send either Upload-Length or '{deferral}: 1'.")
    byte_streams.check_file_size(total_bytes or 0)
    header = request.headers.get("Upload-Metadata", "")
    metadata = metadata_of(header)
    new = facts_of(metadata).new_file(
        call, upload_method="tus", total_bytes=total_bytes, tus_metadata=header or None
    )
    pipeline = valid(_Run, {"pipeline": metadata.get("pipeline")}).pipeline
    file = await call.database.write(
        create_tus_file, call.key, new, pipeline, call.idempotency_key()
    )
    # Without a public URL, a relative one is right behind any proxy that keeps the path.
    base = call.services.settings.public_url or ""
    return _reply(call, file, 201, Location=f"{base}{PREFIX}/{file.id}")


_on = partial(
    routes.on, path="/tus/{file_id}", access=Access.DEVICE, gives={}, takes_upload_token=True
)


@_on(
    "HEAD",
    roles=FOR_UPLOADERS,
    name="get_tus_offset",
    headers=[_RESUMABLE],
    reply_headers=[*_PROGRESS, _LENGTH, _DEFERRAL, _METADATA],
)
@_on("DELETE", roles=FOR_UPLOADERS, name="delete_tus_upload", statuses=(204,), headers=[_RESUMABLE])
@_on(
    "PATCH",
    roles=INGEST_ONLY,
    name="append_to_tus_upload",
    statuses=(204,),
    takes=_MEDIA_TYPE,
    headers=[_RESUMABLE, _OFFSET, _LENGTH, _CHECKSUM, _RECORDED_UNTIL],
    reply_headers=_PROGRESS,
)
@_on(
    "POST",
    roles=INGEST_ONLY,
    name="override_tus_method",
    statuses=(200, 204),
    headers=[_RESUMABLE, _OVERRIDE],
)
async def on_upload(call: AuthenticatedRequest) -> web.Response:
    file = await call.database.read_inline(get_file, call.org_id, call.id("file"))
    _check_version(call.request)
    handler = {"HEAD": _head, "PATCH": _patch, "DELETE": _delete}.get(_method_of(call.request))
    if handler is None:
        raise Refusal("method_not_allowed")
    is_cut_short = not byte_streams.is_open(file) and not byte_streams.is_complete(file)
    if file.status == "deleted" or (is_cut_short and handler is not _delete):
        raise Refusal("upload_gone")
    byte_streams.check_resumable(file)
    return await handler(call, file)


async def _head(call: AuthenticatedRequest, file: FileRow) -> web.Response:
    is_deferred = file.total_bytes is None
    told = {"Upload-Defer-Length": "1"} if is_deferred else {"Upload-Length": str(file.total_bytes)}
    told |= {"Upload-Metadata": file.tus_metadata} if file.tus_metadata else {}
    return _reply(call, file, 200, **told)


async def _patch(call: AuthenticatedRequest, file: FileRow) -> web.Response:
    request, services = call.request, call.services
    if request.content_type != _MEDIA_TYPE:
        raise Refusal("unsupported_media_type")
    if (offset := call.byte_count("Upload-Offset")) is None:
        raise Refusal("bad_request", "Send Upload-Offset.")
    byte_streams.check_offset(file, offset)
    total_bytes = _length_after(call, file)

    def check_room(byte_count: int) -> None:
        byte_streams.check_room(offset + byte_count, total_bytes)

    check_room(request.content_length or 0)
    ended_ms = valid(
        _Ending, {"Recorded-Until": request.headers.get("Recorded-Until")}
    ).recorded_until
    if ended_ms is not None:
        await call.database.write(
            lambda tx: byte_streams.note_end_time(tx, lock_file(tx, file.id), ended_ms)
        )
    with ResumableIntake(services.store, services.spool, file, total_bytes) as intake:
        if not (checksum := request.headers.get("Upload-Checksum")):
            return _reply(call, await intake.receive(offset, call.long_body()), 204)
        algorithm, expected = checksum_of(checksum)
        with Spooled(services.spool, algorithm, check_room) as body:
            # Nothing of it is stored until all of it is known to be right.
            await body.receive(call.chunks())
            await body.finish()
            if body.hex_digest != expected.hex():
                raise Refusal("checksum_mismatch")
            is_part = file.is_kept_whole and algorithm == "sha256" and body.in_memory
            if is_part:
                return _reply(call, await intake.receive_part(body), 204)
            return _reply(call, await intake.receive(offset, body.again()), 204)


def _length_after(call: AuthenticatedRequest, file: FileRow) -> int | None:
    told = call.byte_count("Upload-Length")
    if told is None:
        return None if file.total_bytes is None else int(file.total_bytes)
    if file.total_bytes not in (None, told) or told < file.received_bytes:
        raise Refusal("bad_request", "Upload-Length cannot change, or be less than the offset.")
    byte_streams.check_file_size(told)
    return told


async def _delete(call: AuthenticatedRequest, file: FileRow) -> web.Response:
    is_uploader = call.is_by_upload_token or devices.device_of(call.key)
    delete = delete_open_upload if is_uploader else delete_file
    deleted = await call.database.write(delete, call.org_id, file.id, call.actor)
    await purge(call.services.store, deleted)
    return web.Response(status=204)

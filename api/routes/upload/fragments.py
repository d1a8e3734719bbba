"""The fragment protocol, which docs/reference/uploads.md describes."""

import base64
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field

from api.http.auth import sender_of
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply, next_cursor
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest, IsRepeat
from api.http.routing import (
    BYTE_COUNT,
    FOR_UPLOADERS,
    IDEMPOTENCY_KEY,
    INGEST_ONLY,
    Access,
    Header,
    Routes,
)
from api.routes.upload.new_files import FileFacts, shown_file
from fragline import resources as r
from fragline.errors import Refusal
from fragline.validation import MAX_SAFE_INTEGER, Integer, StrictModel, issue
from ingest.byte_stream.resumable import check_index_size, receive_index
from ingest.fragments.body import check_size
from store.access.tokens import Grant
from store.clock.times import iso_time
from store.database import Reader
from store.database.schema import INIT_INDEX
from store.files import byte_streams, fragments, new_files
from store.files.fragments import Receipt
from store.files.listing import list_fragments
from store.files.model import check_usable, get_file, load_file
from store.media import content
from store.paging import RowPage

routes = Routes()

DIGEST = Header("Content-Digest", "`sha-256=:BASE64:`, as in RFC 9530.", is_required=True)
_OFFSET = Header("Upload-Offset", "Where the fragment starts in the file.", BYTE_COUNT)
_MOOV_OFFSET = Header("Upload-Offset", "Where the box starts in the file.", BYTE_COUNT, True)
_SHA256_MEMBER = re.compile(r"(?:^|,)\s*sha-256=:([A-Za-z0-9+/]{43})=?:\s*(?:$|[,;])", re.I | re.A)


class _LeftOut(StrictModel):
    code: Literal["tail_dropped", "track_dropped"]
    message: Annotated[str, Field(min_length=1, max_length=1000)]


class _Tail(StrictModel):
    fragment_count: Annotated[Integer, Field(ge=0, le=MAX_SAFE_INTEGER)]


class _Seal(_Tail):
    warnings: list[_LeftOut] = Field(default=[], max_length=256)


def declared_sha256(request: web.Request, check: Callable[[int], None] = check_size) -> str:
    """Return the SHA-256 in `Content-Digest` (RFC 9530), which may list other hashes too."""
    check(request.content_length or 0)
    member = _SHA256_MEMBER.search(",".join(request.headers.getall(DIGEST.name, ())))
    if member is None:
        raise Refusal("digest_required")
    return base64.b64decode(member[1] + "=").hex()


def _is_stored(call: AuthenticatedRequest, number: int) -> IsRepeat:
    def look(reader: Reader) -> bool:
        file = load_file(reader, call.id("file"))
        return fragments.stored_fragment(reader, file, number) is not None

    return look


def _receipt_reply(receipt: Receipt, status: int = 200) -> Json[r.FragmentReceipt]:
    return json_reply(
        {"next_fragment": receipt.next_fragment, "watermark_ms": receipt.watermark_ms}, status
    )


@routes.on(
    "POST",
    "/files/fragmented",
    FOR_UPLOADERS,
    Access.DEVICE,
    statuses=(201, 200),
    headers=[IDEMPOTENCY_KEY],
)
async def create_fragmented_file(
    call: AuthenticatedRequest, body: JsonBody[FileFacts]
) -> Json[r.File]:
    """A run can be created on it at once."""
    new, key = (await body.read()).new_file(call), call.idempotency_key()
    file, is_new = await call.database.write(new_files.create_file, call.org_id, new, key)
    return created_reply(await shown_file(call, file), is_new)


@routes.on(
    "PUT",
    "/files/{file_id}/init",
    INGEST_ONLY,
    Access.DEVICE,
    takes_upload_token=True,
    takes="application/octet-stream",
    headers=[DIGEST],
)
async def put_file_init(call: AuthenticatedRequest) -> Json[r.FragmentReceipt]:
    """The body is all that comes before the first fragment."""
    chunks = call.chunks(_is_stored(call, INIT_INDEX))
    receipt = await call.services.receiver.put_init(
        call.org_id, call.id("file"), declared_sha256(call.request), chunks
    )
    return _receipt_reply(receipt)


@routes.on(
    "PUT",
    "/files/{file_id}/fragments/{index}",
    INGEST_ONLY,
    Access.DEVICE,
    takes_upload_token=True,
    takes="application/octet-stream",
    headers=[DIGEST, _OFFSET],
    statuses=(200, 202),
    checks_key_at_commit=True,
)
async def put_file_fragment(call: AuthenticatedRequest) -> Json[r.FragmentReceipt]:
    """Each fragment below `next_fragment` is durable. One that came early is only held: 202."""
    no_index = issue(("index",), "invalid_value", "Fragments are numbered from 0.")
    number = call.number("index", Refusal("invalid_request", issues=[no_index]))
    declared = (declared_sha256(call.request), call.byte_count(_OFFSET.name))
    chunks = call.chunks(_is_stored(call, number))
    receipt = await call.services.receiver.put_fragment(
        call.org_id, call.id("file"), number, *declared, chunks, sender_of(call)
    )
    return _receipt_reply(receipt, 200 if number < receipt.next_fragment else 202)


@routes.on(
    "PUT",
    "/files/{file_id}/moov",
    INGEST_ONLY,
    Access.DEVICE,
    takes_upload_token=True,
    takes="application/octet-stream",
    headers=[DIGEST, _MOOV_OFFSET],
    statuses=(204,),
    gives={},
)
async def put_file_moov(call: AuthenticatedRequest) -> web.Response:
    """An ordinary MP4's index, ahead of its place, so that windows run while the rest comes."""
    file = await call.database.read_inline(get_file, call.org_id, call.id("file"))
    services, sha256 = call.services, declared_sha256(call.request, check_index_size)
    if (offset := call.byte_count(_MOOV_OFFSET.name)) is None:
        raise Refusal("bad_request", "Send Upload-Offset.")
    chunks = call.chunks(lambda _: file.index_offset is not None)
    await receive_index(services.store, services.spool, file, offset, sha256, chunks)
    return web.Response(status=204)


@routes.on("POST", "/files/{file_id}/tail", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True)
async def begin_file_tail(call: AuthenticatedRequest, body: JsonBody[_Tail]) -> Json[r.File]:
    """Says that what follows the fragments is no whole fragment, and will come by tus."""
    file = await call.services.receiver.append_held(call.org_id, call.id("file"))
    count = (await body.read()).fragment_count
    file = await call.database.write(byte_streams.begin_tail, file.id, count)
    return json_reply(await shown_file(call, file))


@routes.on(
    "GET", "/files/{file_id}/fragments", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True
)
async def list_file_fragments(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.FragmentPage]:
    """In index order."""
    file_id, asked = call.id("file"), query.read().by_number()
    await call.services.receiver.append_held(call.org_id, file_id)
    file, page = await call.database.read(list_fragments, call.org_id, file_id, asked)
    stored: list[r.StoredFragment] = [
        {"index": row.number, "byte_size": row.byte_size, "sha256": row.sha256} for row in page.rows
    ]
    return json_reply(
        {
            "init_sha256": file.init_sha256,
            "next_fragment": file.fragment_count,
            "data": stored,
            "next_cursor": next_cursor(page),
        }
    )


@routes.on(
    "DELETE",
    "/files/{file_id}/fragments/held",
    FOR_UPLOADERS,
    Access.DEVICE,
    takes_upload_token=True,
)
async def forget_held_fragments(call: AuthenticatedRequest) -> Json[r.FragmentReceipt]:
    """Drops the fragments that came early, so that others can take their places."""
    file = await call.services.receiver.append_held(call.org_id, call.id("file"))
    return _receipt_reply(await call.database.write(fragments.forget_held, file.id))


@routes.on("GET", "/files/{file_id}/pieces", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True)
async def list_file_pieces(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.Page[r.ContentPiece]]:
    """The hashes of the stored content, in order."""

    def read(reader: Reader) -> tuple[list[r.ContentPiece], RowPage[Any]]:
        file = get_file(reader, call.org_id, call.id("file"))
        if file.status == "deleted":
            raise Refusal("file_deleted")
        return content.page_of_pieces(reader, file, query.read().by_number())

    return list_reply(*await call.database.read(read))


@routes.on("POST", "/files/{file_id}/seal", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True)
async def seal_file(call: AuthenticatedRequest, body: JsonBody[_Seal]) -> Json[r.File]:
    """Ends the upload. Repeating it is harmless."""
    file_id, given = call.id("file"), await body.read()
    warnings = [(each.code, each.message, 1) for each in given.warnings]
    file = await call.services.receiver.seal(call.org_id, file_id, given.fragment_count, warnings)
    return json_reply(await shown_file(call, file))


@routes.on("POST", "/files/{file_id}/upload-token", FOR_UPLOADERS, Access.DEVICE)
async def create_upload_token(call: AuthenticatedRequest) -> Json[r.UploadToken]:
    """For a browser, in place of a key. It opens this file's upload routes for a day."""
    file = check_usable(await call.database.read(get_file, call.org_id, call.id("file")))
    tokens = call.services.upload_tokens
    grant = Grant(file.id, call.key.id, call.expiry_ms(tokens.lifetime_ms))
    await call.record_token("upload_token.created", grant)
    return json_reply({"token": tokens.make(grant), "expires_at": iso_time(grant.expires_at_ms)})

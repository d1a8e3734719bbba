"""The fragment protocol, which docs/uploads.md describes."""

import base64
import re
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from api import views
from api.call import FOR_UPLOADERS, INGEST_ONLY, Access, Call, Routes
from api.new_files import FileFacts
from api.paging import Paged, list_reply
from api.replies import created_reply, json_reply
from fragline.errors import Refusal
from fragline.resources import ContentPiece
from fragline.validation import MAX_SAFE_INTEGER, Integer, StrictModel, issue
from ingest.body import check_size
from store import content, files, new_files, uploads
from store.database import Reader
from store.paging import Page
from store.times import iso_time
from store.tokens import Grant
from store.uploads import Receipt

routes = Routes()

_SHA256_MEMBER = re.compile(r"(?:^|,)\s*sha-256=:([A-Za-z0-9+/]{43})=?:\s*(?:$|[,;])", re.I | re.A)


class _LeftOut(StrictModel):
    code: Literal["tail_dropped", "track_dropped"]
    message: Annotated[str, Field(min_length=1, max_length=1000)]


class _Seal(StrictModel):
    fragment_count: Annotated[Integer, Field(ge=0, le=MAX_SAFE_INTEGER)]
    warnings: list[_LeftOut] = Field(default=[], max_length=256)


def _declared_sha256(request: web.Request) -> str:
    """From `Content-Digest` (RFC 9530), which may list other hashes too."""
    check_size(request.content_length or 0)
    member = _SHA256_MEMBER.search(",".join(request.headers.getall("Content-Digest", ())))
    if member is None:
        raise Refusal("digest_required")
    return base64.b64decode(member[1] + "=").hex()


def _receipt_reply(receipt: Receipt, status: int = 200) -> web.Response:
    body = {"next_fragment": receipt.next_fragment, "watermark_ms": receipt.watermark_ms}
    return json_reply(body, status)


@routes.on("POST", "/files/fragmented", FOR_UPLOADERS, Access.DEVICE)
async def create_file(call: Call) -> web.Response:
    new, key = (await call.body(FileFacts)).new_file(call), call.idempotency_key()
    file, is_new = await call.database.write(new_files.create_file, call.org_id, new, key)
    return created_reply(views.file(file), is_new)


@routes.on("PUT", "/files/{file_id}/init", INGEST_ONLY, Access.DEVICE, takes_upload_token=True)
async def put_init(call: Call) -> web.Response:
    receipt = await call.services.receiver.put_init(
        call.org_id, call.id("file"), _declared_sha256(call.request), call.chunks()
    )
    return _receipt_reply(receipt)


@routes.on(
    "PUT", "/files/{file_id}/fragments/{index}", INGEST_ONLY, Access.DEVICE, takes_upload_token=True
)
async def put_fragment(call: Call) -> web.Response:
    no_index = issue(("index",), "invalid_value", "Fragments are numbered from 0.")
    number = call.number("index", Refusal("invalid_request", issues=[no_index]))
    declared = (_declared_sha256(call.request), call.byte_count("Upload-Offset"))
    receipt = await call.services.receiver.put_fragment(
        call.org_id, call.id("file"), number, *declared, call.chunks()
    )
    return _receipt_reply(receipt, 200 if number < receipt.next_fragment else 202)


@routes.on(
    "GET", "/files/{file_id}/fragments", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True
)
async def list_fragments(call: Call) -> web.Response:
    file_id, asked = call.id("file"), call.query(Paged).by_number()
    await call.services.receiver.append_held(call.org_id, file_id)
    file, page = await call.database.read(files.list_fragments, call.org_id, file_id, asked)
    stored = ({"index": r.number, "byte_size": r.byte_size, "sha256": r.sha256} for r in page.rows)
    return list_reply(stored, page, init_sha256=file.init_sha256, next_fragment=file.fragment_count)


@routes.on(
    "DELETE",
    "/files/{file_id}/fragments/held",
    FOR_UPLOADERS,
    Access.DEVICE,
    takes_upload_token=True,
)
async def forget_held(call: Call) -> web.Response:
    file = await call.services.receiver.append_held(call.org_id, call.id("file"))
    return _receipt_reply(await call.database.write(uploads.forget_held, file.id))


@routes.on("GET", "/files/{file_id}/pieces", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True)
async def list_pieces(call: Call) -> web.Response:
    def read(reader: Reader) -> tuple[list[ContentPiece], Page]:
        file = files.get_file(reader, call.org_id, call.id("file"))
        if file.status == "deleted":
            raise Refusal("file_deleted")
        return content.page_of_pieces(reader, file, call.query(Paged).by_number())

    return list_reply(*await call.database.read(read))


@routes.on("POST", "/files/{file_id}/seal", FOR_UPLOADERS, Access.DEVICE, takes_upload_token=True)
async def seal(call: Call) -> web.Response:
    file_id, body = call.id("file"), await call.body(_Seal)
    warnings = [(each.code, each.message, 1) for each in body.warnings]
    file = await call.services.receiver.seal(call.org_id, file_id, body.fragment_count, warnings)
    return json_reply(views.file(file))


@routes.on("POST", "/files/{file_id}/upload-token", FOR_UPLOADERS, Access.DEVICE)
async def create_upload_token(call: Call) -> web.Response:
    file = files.check_usable(
        await call.database.read(files.get_file, call.org_id, call.id("file"))
    )
    tokens = call.services.upload_tokens
    grant = Grant(file.id, call.key.id, call.database.clock() + tokens.lifetime_ms)
    return json_reply({"token": tokens.make(grant), "expires_at": iso_time(grant.expires_at_ms)})

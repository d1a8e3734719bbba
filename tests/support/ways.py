"""Each way in, spoken plainly. All send in pieces of the given size, and return the file's id."""

import asyncio
import base64
import io
import json
import uuid

from yarl import URL

from fragline import AsyncClient
from tests.support.api import until

TUS = {"Tus-Resumable": "1.0.0"}
TUS_BODY = TUS | {"Content-Type": "application/offset+octet-stream"}


def in_pieces(data, size):
    return [(at, data[at : at + size]) for at in range(0, len(data), size)]


def as_text(facts):
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in facts.items()}


def tus_metadata(**facts):
    pairs = as_text(facts).items()
    return ",".join(f"{name} {base64.b64encode(text.encode()).decode()}" for name, text in pairs)


async def tus_create(api, length, **facts):
    size = {"Upload-Defer-Length": "1"} if length is None else {"Upload-Length": str(length)}
    return await api.send("POST", "/tus", TUS | size | {"Upload-Metadata": tus_metadata(**facts)})


async def tus_file(api, length, **facts):
    reply = await tus_create(api, length, **facts)
    assert reply.status == 201, reply.body
    return reply.headers["Location"].rsplit("/", 1)[1]


async def tus_patch(api, file_id, offset, data, headers=None):
    headers = TUS_BODY | {"Upload-Offset": str(offset)} | (headers or {})
    return await api.send("PATCH", f"/tus/{file_id}", headers, data=data)


async def tus_offset(api, file_id):
    return int((await api.send("HEAD", f"/tus/{file_id}", TUS)).headers["Upload-Offset"])


async def by_tus(api, data, size=1 << 20, **facts):
    file_id = await tus_file(api, len(data), **facts)
    for at, piece in in_pieces(data, size):
        reply = await tus_patch(api, file_id, at, piece)
        assert (reply.status, reply.headers.get("Upload-Offset")) == (204, str(at + len(piece)))
    return file_id


async def whole_file(api, byte_size, **fields):
    body = {"filename": "clip", "type": "video", "byte_size": byte_size, **fields}
    return (await api.post("/files", body)).ok(201)["id"]


async def whole_chunk(api, file_id, at, piece, total):
    headers = {"Content-Range": f"bytes={at}-{at + len(piece) - 1}/{total}"}
    return await api.send("POST", f"/files/{file_id}/upload", headers, data=io.BytesIO(piece))


async def by_whole(api, data, size=1 << 20, **facts):
    file_id = await whole_file(api, len(data), **facts)
    for at, piece in in_pieces(data, size):
        reply = await whole_chunk(api, file_id, at, piece, len(data))
        reply.ok(201 if at + size >= len(data) else 202)
    return file_id


async def push(api, stream, data, **query):
    return await api.send("PUT", f"/ingest/{stream}", params=as_text(query), data=io.BytesIO(data))


async def by_live(api, data, size=1 << 20, stream=None, **facts):
    stream = stream or str(uuid.uuid4())
    for at, piece in in_pieces(data, size):
        more = {"more": "1"} if at + size < len(data) else {}
        status = (await push(api, stream, piece, **more, **facts)).ok()
    return status["file_id"]


async def by_uploader(api, data, size=None, **facts):
    async with AsyncClient(api.key, api.url) as client:
        return (await client.upload_fragmented(io.BytesIO(data), **facts)).file["id"]


WAYS = {"uploader": by_uploader, "tus": by_tus, "whole": by_whole, "live": by_live}


class Sending:
    """One chunked request on a socket of its own, as a camera makes it."""

    @classmethod
    async def open(cls, api, method, path, headers=None):
        self, url = cls(), URL(api.upload_url or api.url)
        self.reader, self.writer = await asyncio.open_connection(url.host, url.port)
        fields = {"Host": "test", "Authorization": f"Bearer {api.key}"} | (headers or {})
        lines = [f"{name}: {value}" for name, value in fields.items()]
        framing = [] if "Content-Length" in fields else ["Transfer-Encoding: chunked"]
        head = [f"{method} /api/v1{path} HTTP/1.1", *lines, *framing, "", ""]
        self.writer.write("\r\n".join(head).encode())
        return self

    def send(self, *pieces):
        for piece in pieces:
            self.writer.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        return self

    def end(self):
        return self.send(b"")

    async def hang_up(self):
        await self.writer.drain()
        self.writer.close()
        await self.writer.wait_closed()

    async def answer(self):
        """Its status, and its JSON."""
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode().lower()
        length = int(head.partition("content-length:")[2].split()[0]) if "-length:" in head else 0
        body = await self.reader.readexactly(length)
        return int(head.split()[1]), json.loads(body or "null")


async def camera(api, stream, *pieces, query=""):
    return (await Sending.open(api, "POST", f"/ingest/{stream}?{query}")).send(*pieces)


async def stream_is(api, stream, **wanted):
    async def look():
        status = (await api.get(f"/ingest/{stream}")).json
        return status if wanted.items() <= status.items() else None

    return await until(look, 30)

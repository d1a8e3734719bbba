"""The large limits, on a real server that has too little memory to hold its largest body.

A refusal is quick if it comes while the body is unsent, or has no end.
"""

import asyncio
import base64
import hashlib
import io
import json
import struct

import psutil
import pytest

from tests.features.limits.media import INIT, fragment_of, moof_of, padded
from tests.support.api import Reply, digest_header, until
from tests.support.media import need

pytestmark = [pytest.mark.heavy, pytest.mark.embedded_only]

MIB = 1 << 20
ROOM_BYTES = 200 * MIB  # the stack of each thread that it starts counts too
TOO_LARGE = (413, "too_large")


@pytest.fixture
def layout():
    return ("api,ingest,windower,scheduler",)


def leave_room(deployment, byte_count):
    server = psutil.Process(deployment.servers[0].process.pid)
    _, most = server.rlimit(psutil.RLIMIT_DATA)
    server.rlimit(psutil.RLIMIT_DATA, (server.memory_info().data + byte_count, most))


@pytest.fixture
def api(deployment):
    need(hasattr(psutil, "RLIMIT_DATA"), "a system that can cap another process's memory")
    leave_room(deployment, ROOM_BYTES)
    return deployment.api


async def unfinished(api, method, path, length=None):
    """The answer to a request that sends none of that length, or else a body with no end."""
    reader, writer = await asyncio.open_connection(*api.url.removeprefix("http://").split(":"))
    headers = digest_header(b"") | {"Host": "test", "Authorization": f"Bearer {api.key}"}
    headers |= {"Content-Length": length} if length else {"Transfer-Encoding": "chunked"}
    lines = (f"{method} /api/v1{path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()))
    writer.write("\r\n".join((*lines, "", "")).encode())

    async def keep_sending():
        while not length:
            writer.write(b"%x\r\n%s\r\n" % (MIB, b" " * MIB))
            await writer.drain()
            await asyncio.sleep(0)

    sending = asyncio.create_task(keep_sending())
    try:
        head = await reader.readuntil(b"\r\n\r\n")
        size = int(head.lower().partition(b"content-length:")[2].split()[0])
        return Reply(int(head.split()[1]), {}, await reader.readexactly(size))
    finally:
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)
        writer.transport.abort()


async def put_fragment_of(api, path, byte_count):
    data_bytes = byte_count - len(moof_of(1)) - 8
    head = moof_of(1, sample_bytes=data_bytes) + struct.pack(">I4s", 8 + data_bytes, b"mdat")
    chunks = [head, bytes(data_bytes % MIB), *[bytes(MIB)] * (data_bytes // MIB)]
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)

    async def body():
        for chunk in chunks:
            yield chunk

    declared = f"sha-256=:{base64.b64encode(digest.digest()).decode()}:"
    headers = {"Content-Digest": declared, "Content-Length": str(byte_count)}
    return await api.send("PUT", path, headers, data=body())


async def test_media_at_its_limits_is_taken_and_past_them_refused(api):
    file_id = await api.new_file()
    init, first = f"/files/{file_id}/init", f"/files/{file_id}/fragments/0"
    assert (await unfinished(api, "PUT", init, 256 * MIB + 1)).refusal == TOO_LARGE
    assert (await api.put(init, padded(INIT, b"moov", 4 * MIB + 1))).refusal == TOO_LARGE
    (await api.put(init, padded(INIT, b"moov", 4 * MIB))).ok()

    assert (await unfinished(api, "PUT", first, 256 * MIB + 1)).refusal == TOO_LARGE
    assert (await unfinished(api, "PUT", first)).refusal == TOO_LARGE
    (await put_fragment_of(api, first, 256 * MIB)).ok()

    for body in (fragment_of(100_001), moof_of(2**32 - 1)):
        assert (await api.put_fragment(file_id, 1, body)).refusal == (422, "invalid_mp4")
    (await api.put_fragment(file_id, 1, fragment_of(100_000))).ok()


async def test_json_and_headers_at_their_limits_are_taken_and_past_them_refused(api, deployment):
    file_id = await api.synthetic(1)
    run_id = await api.start({"check": {"type": "review"}}, file_id)
    (review,) = await until(lambda: api.every("/pipeline-reviews", run_id=run_id))
    batch = {"pipeline_id": (await api.run(run_id))["pipeline_id"], "runs": [{"file_id": file_id}]}
    for path, body, limit_bytes in (
        ("/files/fragmented", {"filename": "a"}, MIB),
        ("/pipeline-batches", batch, 4 * MIB),
        (f"/pipeline-reviews/{review['id']}/approve", {}, 16 * MIB),
    ):
        assert (await unfinished(api, "POST", path, limit_bytes + 1)).refusal == TOO_LARGE
        assert (await unfinished(api, "POST", path)).refusal == TOO_LARGE
        filled = json.dumps(body).encode().ljust(limit_bytes)
        reply = await api.send("POST", path, data=io.BytesIO(filled))
        if limit_bytes == 16 * MIB and reply.status == 503:  # the parser reserves 12 times that
            leave_room(deployment, 2 * ROOM_BYTES)
            reply = await api.send("POST", path, data=io.BytesIO(filled))
        reply.ok(200, 201)

    # aiohttp's two parsers differ in whether a header's name counts.
    for byte_count, status in (((16 << 10) - 64, 200), ((16 << 10) + 8, 400)):
        assert (await api.get("/files", {"X-Long": "x" * byte_count})).status == status
        assert (await api.get("/files?" + "stream=&" * (byte_count // 8))).status == status

"""What would otherwise build up, or stop, without anybody hearing of it."""

import asyncio
import logging
import socket

import aiohttp
import pytest
from yarl import URL

from api.http import connections
from api.server import engine
from api.server.settings import ALL_ROLES
from stepruntime.process.pool import DecoderPool
from store import loops
from store.access.keys import create_key
from tests.support import boxes
from tests.support.api import Api, running, until
from tests.support.media import clip

pytestmark = pytest.mark.embedded_only


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_S", 0.2)
    monkeypatch.setattr(connections, "UNREAD_S", 0.3)


async def connect(api, sent):
    url = URL(api.url)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    writer.write(sent)
    return reader, writer


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /healthz HTTP/1.1\r\nHost: a\r\nX-", b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"],
    ids=["nothing", "half a head", "one request"],
)
async def test_a_connection_that_sends_no_request_is_closed(impatient, api, sent):
    reader, writer = await connect(api, sent)
    async with asyncio.timeout(20):
        answer = await reader.read()
    writer.close()
    assert answer.startswith(b"HTTP/1.1 200") == sent.endswith(b"\r\n\r\n")


async def test_a_quiet_event_stream_outlasts_silent_connections(impatient, api):
    file_id = await api.new_file(boxes.init())
    run_id = await api.start({"a": {"type": "join"}}, file_id)
    events = asyncio.create_task(api.events(run_id))
    for _ in range(2):
        reader, writer = await connect(api, b"")
        await asyncio.wait_for(reader.read(), 20)
        writer.close()
    await api.put_fragments(file_id, boxes.seconds(1))
    await api.seal(file_id, 1)
    assert (await events)[-1]["topic"] == "pipeline_run.completed"


async def test_a_download_that_nobody_reads_is_closed(impatient, api, monkeypatch):
    cut, abort = asyncio.Event(), asyncio.selector_events._SelectorTransport.abort

    def note(transport):
        if transport.get_write_buffer_size():
            cut.set()
        abort(transport)

    monkeypatch.setattr(asyncio.selector_events._SelectorTransport, "abort", note)
    data = boxes.init() + boxes.muxed(0) + boxes.box(b"free", bytes(12 << 20)) + boxes.muxed(1000)
    file_id = await api.upload(data)
    head = f"GET /api/v1/files/{file_id}/content HTTP/1.1\r\nHost: a\r\n"
    with socket.create_connection((URL(api.url).host, URL(api.url).port)) as stalled:
        stalled.sendall(f"{head}Authorization: Bearer {api.key}\r\n\r\n".encode())
        await asyncio.wait_for(cut.wait(), 20)
        stalled.setblocking(False)
        received = 0
        while chunk := await asyncio.get_running_loop().sock_recv(stalled, 1 << 20):
            received += len(chunk)
    assert 0 < received < len(data)


async def test_a_role_that_dies_is_reported_and_starts_again(store, settings, monkeypatch, caplog):
    is_broken = True

    async def warm_up(_):
        if is_broken:
            raise OSError("Cannot fork")

    async def is_unready():
        reply = await api.get(f"{url}/readyz")
        return reply.status == 503 and reply.json

    async def is_ready():
        return not await is_unready()

    monkeypatch.setattr(DecoderPool, "warm_up", warm_up)
    monkeypatch.setattr(loops, "_RAN_WELL_S", 0.5)
    services = engine.make_services(store, settings, ALL_ROLES)
    _, key = await store.database.write(create_key, "default", "tests")
    async with (
        engine.running_roles(services),
        engine.listening(services, "127.0.0.1", 0) as url,
        aiohttp.ClientSession() as session,
    ):
        api = Api(session, url, key)
        assert "The worker" in (await until(is_unready))["message"]
        is_broken = False
        file_id = await api.upload(clip(1, audio=False))
        await api.succeeded(await api.start({"a": {"type": "sample_frames"}}, file_id))
        await until(is_ready)
    assert ("store.loops", logging.ERROR, "The worker failed, and starts again") in (
        caplog.record_tuples
    )


async def test_a_loop_outlives_a_cancellation_that_was_meant_for_another_task():
    starts = []

    async def work():
        starts.append(other := asyncio.get_running_loop().create_future())
        if len(starts) == 1:
            other.cancel()
        await other

    async def has_started_again():
        return len(starts) == 2

    async with running(loops.keep_running("The work", work)):
        await until(has_started_again, 10)

import asyncio
import io
import time

import aiohttp
import pytest
from aiohttp import web

from fragline import AsyncClient, MediaError, PipelineApiError
from fragline.upload.pace import Pace
from tests.support import boxes
from tests.support.api import running, until
from tests.support.chaos import Chaos
from tests.support.judge import ffmpeg
from tests.support.media import clip, packets, split
from tests.support.ways import tus_file, tus_patch


@pytest.fixture
def small_requests(monkeypatch):
    """So that a small file takes many."""
    for name, size in (("_FIRST", 32_000), ("_MOST", 32_000), ("_WORTH_SPLITTING", 8000)):
        monkeypatch.setattr(f"fragline.upload.pace.{name}_BYTES", size)
    monkeypatch.setattr("fragline.upload.recording._PLAIN_PIECE_BYTES", 8000)


@pytest.fixture
async def proxy(api, aiohttp_server):
    """It takes in a whole request before it passes any on. `gate` may wait, or answer itself."""

    async def relay(request):
        body = await request.read()
        if answer := await proxy.gate(request, body):
            return answer
        url, headers = api.url + request.path_qs, request.headers
        async with session.request(request.method, url, headers=headers, data=body) as reply:
            return web.Response(status=reply.status, headers=reply.headers, body=await reply.read())

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", relay)
    async with aiohttp.ClientSession() as session:
        proxy = await aiohttp_server(app)
        async with AsyncClient(api.key, str(proxy.make_url(""))) as proxy.client:
            yield proxy


@pytest.mark.heavy
@pytest.mark.parametrize("original", [False, True], ids=["fragments", "tus"])
async def test_100_uploads_get_through_chaos_whole_and_resend_only_what_was_in_flight(
    api, small_requests, monkeypatch, original
):
    chaos, room = Chaos(seed=4, mean_bytes=60_000), asyncio.Semaphore(34)
    chaos.watch_senders(monkeypatch)
    recordings = [boxes.weighty(seed, 10, 7000) for seed in range(100)]

    async def upload(url, data):
        async with room, AsyncClient(api.key, url) as client:
            return (await client.upload_fragmented(io.BytesIO(data), original=original)).file

    async with chaos.before(api.url) as url:
        files = await asyncio.gather(*(upload(url, data) for data in recordings))
    assert [await api.content(file["id"]) for file in files] == recordings
    assert len(await api.every("/files")) == 100
    assert min(chaos.faults[kind] for kind in ("pause", "stall", "cut", "reset")) >= 20
    assert chaos.body_bytes > sum(map(len, recordings))
    assert chaos.confirmed_bytes > sum(map(len, recordings)) / 2
    assert chaos.needless == []


async def test_several_fragments_are_in_flight_and_may_overtake(api, proxy, small_requests):
    data, has_passed = boxes.weighty(0, 12, 7000), asyncio.Event()

    async def hold_the_first(request, _):
        if request.path.endswith("/fragments/0"):
            await has_passed.wait()
        elif request.path.endswith("/fragments/3"):
            has_passed.set()

    proxy.gate = hold_the_first
    file = (await proxy.client.upload_fragmented(io.BytesIO(data))).file
    assert (await api.content(file["id"]), file["warnings"]) == (data, [])


@pytest.mark.parametrize("original", [False, True], ids=["fragments", "tus"])
async def test_an_uploader_that_dies_behind_a_buffering_proxy_resumes_at_what_is_acknowledged(
    api, proxy, small_requests, monkeypatch, original
):
    data, seen, offsets = boxes.weighty(0, 12, 7000), [], []

    async def swallow_one(request, _):
        if int(request.headers.get("Upload-Offset", 0)) > 30_000 and not offsets:
            offsets.append(int(request.headers["Upload-Offset"]))
            await asyncio.Event().wait()

    async def is_stuck():
        is_there = offsets and seen[-1].acknowledged_bytes == offsets[0]
        return is_there and (original or seen[-1].sent_bytes > offsets[0] + 20_000)

    proxy.gate, options = swallow_one, {"original": original, "on_progress": seen.append}
    async with running(proxy.client.upload_fragmented(io.BytesIO(data), **options)):
        await until(is_stuck)

    async def note(request, body):
        if "/fragments/" in request.path or request.method == "PATCH":
            offsets.extend([int(request.headers["Upload-Offset"])] if body else [])

    # It groups them in another way now, so those that were only held are of no use.
    monkeypatch.setattr("fragline.upload.pace._WORTH_SPLITTING_BYTES", 17_000)
    proxy.gate = note
    file = (await proxy.client.upload_fragmented(io.BytesIO(data), file_id=seen[0].file_id)).file
    assert (await api.content(file["id"]), file["warnings"]) == (data, [])
    assert min(offsets[1:]) == offsets[0]


async def test_resuming_a_files_own_bytes_with_others_changes_nothing(api, client):
    data = clip(movflags="")
    file_id = await tus_file(api, len(data))
    await tus_patch(api, file_id, 0, data[:9000])
    with pytest.raises(PipelineApiError, match="fragment_conflict"):
        await client.upload_fragmented(io.BytesIO(clip(movflags="", cuts=(3,))), file_id=file_id)
    assert (await api.file(file_id))["next_byte"] == 9000
    await client.upload_fragmented(io.BytesIO(data), file_id=file_id)
    assert await api.content(file_id) == data


async def test_it_waits_as_long_as_it_is_asked_to(proxy):
    times_s = []

    async def put_off_once(request, _):
        if request.path.endswith("/fragments/0"):
            times_s.append(time.monotonic())
            return len(times_s) == 1 and web.Response(status=429, headers={"Retry-After": "1"})
        return None

    proxy.gate = put_off_once
    await proxy.client.upload_fragmented(io.BytesIO(clip()))
    assert times_s[1] - times_s[0] >= 1


async def test_a_limit_on_the_rate_holds_for_all_requests_together(client, small_requests):
    data, started_s = boxes.weighty(0, 12, 7000), time.monotonic()
    await client.upload_fragmented(io.BytesIO(data), limit_bytes_per_s=len(data))
    assert time.monotonic() - started_s >= 0.9


def test_what_is_in_flight_follows_the_link():
    pace = Pace(None)
    for bytes_per_s, round_trip_s in ((50e6, 0.2), (20e3, 0.2), (1e6, 0.2)):
        for _ in range(20):
            pace.note(pace.budget_bytes, round_trip_s + pace.budget_bytes / bytes_per_s)
        assert 0.25 <= pace.budget_bytes / bytes_per_s <= 1.25


@pytest.mark.parametrize("container", ["fragmented", "mpegts", "ordinary", "matroska"])
async def test_a_file_that_is_being_written_is_followed_to_its_end(
    api, client, tmp_path, container
):
    (tmp_path / "a.mp4").write_bytes(ordinary := clip(movflags=""))
    data = {"fragmented": clip(), "ordinary": ordinary}.get(container) or ffmpeg(
        "-i", tmp_path / "a.mp4", "-c", "copy", "-f", container, "-"
    )
    path, half = tmp_path / "growing", len(data) // 2
    is_live = container in ("fragmented", "mpegts")
    # The others go back to their header when they are closed.
    path.write_bytes(data[:half] if is_live else data[:32] + bytes(16) + data[48:half])
    upload = asyncio.create_task(client.upload_fragmented(path, follow=True, follow_idle_s=1.5))

    async def has_begun():
        return [f for f in await api.every("/files") if f.get("next_byte") or f["watermark_ms"]]

    await (until(has_begun) if is_live else asyncio.wait([upload], timeout=0.5))
    with path.open("r+b") as file:
        file.write(data)
    file = (await upload).file
    assert (file["duration_ms"], file["warnings"]) == (pytest.approx(6000, abs=150), [])
    assert packets(await api.content(file["id"]), "audio")[-1] == packets(data, "audio")[-1]


async def test_a_followed_file_that_is_written_over_is_never_mixed(api, client, tmp_path):
    (init, bodies), path = split(clip()), tmp_path / "loop.mp4"
    path.write_bytes(init + b"".join(bodies[:3]))
    upload = asyncio.create_task(client.upload_fragmented(path, follow=True))

    async def has_three():
        return [file for file in await api.every("/files") if file["watermark_ms"] > 2500]

    (file,) = await until(has_three)
    path.write_bytes(clip(cuts=(15,)))
    with pytest.raises(MediaError, match="written over"):
        await upload
    assert await api.content(file["id"]) == init + b"".join(bodies[:3])

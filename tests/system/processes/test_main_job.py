import asyncio
import io
import signal

import pytest

from fragline import AsyncClient
from tests.support.api import MAIN_STEPS, statuses, until
from tests.support.media import clip, split


@pytest.mark.fresh_interpreters
async def test_results_arrive_while_the_last_fragments_are_held_back(deployment):
    api, data = deployment.api, clip(10, audio=False, cuts=(25, 85))
    init, fragments = split(data)
    file_id = await api.new_file(init)
    run_id = await api.start(MAIN_STEPS, file_id)
    await api.put_fragments(file_id, fragments[:7])

    for namespace in ("frames", "scenes"):
        early = await api.some_outputs(run_id, namespace, 3)
        assert [each["window"]["end_ms"] for each in early] == [2000, 4000, 6000]
    assert [cut["start_ms"] for cut in await api.cuts(run_id, "scenes")] == [2500]
    assert len(await api.frames(run_id, "frames")) == 6
    running = {"probe": "pending", "frames": "running", "scenes": "running"}
    assert statuses(await api.run(run_id)) == running

    await api.put_fragments(file_id, fragments[7:], first=7)
    await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    assert [cut["start_ms"] for cut in await api.cuts(run_id, "scenes")] == [2500, 8500]
    assert await api.download(f"/files/{file_id}/content") == data


async def test_kill_9_in_mid_upload_loses_nothing_and_repeats_no_window(deployment):
    api, data = deployment.api, clip(60, audio=False)
    file_id, progress = await api.new_file(), []
    run_id = await api.start(MAIN_STEPS, file_id)

    async def is_a_third_sent():
        return progress and progress[-1].acknowledged_bytes > len(data) // 3

    async with AsyncClient(api.key, api.upload_url) as client:
        options = {"on_progress": progress.append, "limit_bytes_per_s": len(data) // 4}
        upload = asyncio.create_task(
            client.upload_fragmented(io.BytesIO(data), file_id=file_id, **options)
        )
        await until(is_a_third_sent)
        await asyncio.gather(*(server.stop(signal.SIGKILL) for server in deployment.servers))
        upload.cancel()
        acknowledged = progress[-1]
        assert acknowledged.acknowledged_bytes < len(data)

        await asyncio.gather(*(server.start() for server in deployment.servers))
        kept = await api.download(f"/files/{file_id}/content")
        assert data.startswith(kept)
        assert len(kept) >= acknowledged.acknowledged_bytes
        await client.upload_fragmented(io.BytesIO(data), file_id=file_id)

    await api.succeeded(run_id)
    assert await api.download(f"/files/{file_id}/content") == data
    await api.has_each_window_once(run_id, {"frames": 30, "scenes": 30})
    assert [t_ms for t_ms, _, _ in await api.frames(run_id, "frames")] == [*range(0, 60_000, 1000)]


async def test_sigterm_lets_a_request_finish_and_costs_no_attempt(deployment):
    api = deployment.api
    init, fragments = split(clip(60, audio=False))
    file_id = await api.new_file(init)
    run_id = await api.start(MAIN_STEPS, file_id)
    await api.put_fragment(file_id, 0, b"".join(fragments[:-1]))

    async def last_fragment_slowly():
        yield fragments[-1][:10]
        await api.some_outputs(run_id, "frames", 1)
        for server in deployment.servers:
            server.process.send_signal(signal.SIGTERM)
        await deployment.of("ingest")[0].has_logged("Stopping")
        yield fragments[-1][10:]

    (await api.put(f"/files/{file_id}/fragments/1", fragments[-1], last_fragment_slowly())).ok()
    assert {await server.process.wait() for server in deployment.servers} == {0}

    await asyncio.gather(*(server.start() for server in deployment.servers))
    await api.seal(file_id, 2)
    assert {step["attempt"] for step in (await api.succeeded(run_id))["steps"]} == {1}
    await api.has_each_window_once(run_id, {"frames": 30, "scenes": 30})

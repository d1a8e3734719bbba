import asyncio
import inspect
import io
import itertools

import pytest

from fragline import AsyncClient, Client, PipelineApiError, ServerUnreachableError
from tests.support.api import segment
from tests.support.link import link_to
from tests.support.media import clip, split

STEPS = {"steps": {"frames": segment("sample_frames", 1000)}}


def at_chunks(numbers, change, only=b""):
    """Changes those of the chunks that hold `only`, and notes each time that it did."""
    counter = itertools.count(1)

    def changed(chunk):
        if only in chunk and next(counter) in numbers:
            changed.count += 1
            return change(chunk)
        return chunk

    changed.count = 0
    return changed


@pytest.mark.parametrize("original", [False, True])
async def test_an_ordinary_mp4_arrives_as_it_is_and_its_progress_is_told(api, client, original):
    data, told = clip(movflags="", x264="bframes=2"), []
    result = await client.upload_fragmented(
        io.BytesIO(data), on_progress=told.append, original=original
    )
    assert (await api.content(result.file["id"]), result.warnings) == (data, [])
    assert (result.file["fragment_count"], told[-1].fragment_count) == (6, 6)
    assert (told[-1].acknowledged_bytes, told[-1].watermark_ms) == (len(data), 6000)


@pytest.mark.parametrize("trouble", ["cut request", "damaged body", "lost answer"])
async def test_an_upload_gets_through_a_bad_link_whole(api, trouble):
    change = {
        "cut request": at_chunks((1, 3), lambda _: None, only=b"mdat"),
        "damaged body": at_chunks((1, 3), lambda c: c.replace(b"mdat", b"MDAT"), only=b"mdat"),
        "lost answer": at_chunks((1, 3, 5, 7), lambda _: None, only=b"HTTP/1.1 20"),
    }[trouble]
    direction = "downstream" if trouble == "lost answer" else "upstream"
    async with link_to(api.url, **{direction: change}) as url, AsyncClient(api.key, url) as client:
        file = (await client.upload_fragmented(io.BytesIO(clip()))).file
    assert change.count >= 2
    assert await api.download(f"/files/{file['id']}/content") == clip()
    assert len(await api.every("/files")) == 1


async def test_an_upload_gives_up_when_told_to(api):
    async with (
        link_to(api.url, lambda chunk: None if b"mdat" in chunk else chunk) as url,
        AsyncClient(api.key, url) as client,
    ):
        with pytest.raises(ServerUnreachableError):
            await client.upload_fragmented(io.BytesIO(clip()), give_up_after_s=0.3)


async def test_resuming_sends_only_the_rest_however_the_start_was_grouped(api, client):
    init, fragments = split(clip())
    file_id = await api.new_file(init)
    await api.put_fragments(file_id, [fragments[0] + fragments[1], fragments[2]])
    seen = []
    await client.upload_fragmented(io.BytesIO(clip()), file_id=file_id, on_progress=seen.append)
    assert await api.download(f"/files/{file_id}/content") == clip()
    assert seen[0].acknowledged_bytes >= sum(map(len, fragments[:3]))
    assert seen[-1].acknowledged_bytes == len(clip())


async def test_resuming_with_other_media_changes_nothing(api, client):
    init, fragments = split(clip())
    file_id = await api.new_file(init)
    await api.put_fragments(file_id, fragments[:3])
    with pytest.raises(PipelineApiError) as raised:
        await client.upload_fragmented(io.BytesIO(clip(cuts=(15,))), file_id=file_id)
    assert raised.value.code == "fragment_conflict"
    assert (await client.get_file(file_id))["fragment_count"] == 3


async def test_watching_gives_each_event_once_over_broken_connections(api):
    run_id = await api.start(STEPS["steps"], await api.upload(clip()))
    change = at_chunks((1, 3), lambda _: None, only=b"data: ")
    async with link_to(api.url, downstream=change) as url, AsyncClient(api.key, url) as client:
        seen = [event async for event in client.watch_pipeline_run(run_id)]
    assert change.count
    assert seen == await api.events(run_id)


async def test_an_error_carries_its_status_code_and_issues(client):
    with pytest.raises(PipelineApiError) as raised:
        await client.create_pipeline("a", {"steps": {"a": {"type": "probe", "needs": ["b"]}}})
    error = raised.value
    assert (error.status, error.code) == (422, "invalid_definition")
    assert [(each["path"], each["code"]) for each in error.issues] == [
        ("steps.a.needs.0", "unknown_step")
    ]


async def test_an_id_stays_one_segment_of_the_path(client):
    with pytest.raises(PipelineApiError, match="file_not_found"):
        await client.get_file("../pipelines")


async def test_the_blocking_client_uploads_runs_and_pages(api):
    def use():
        with Client(api.key, api.url) as client:
            pipeline, runs = client.create_pipeline("a", STEPS), []
            client.upload_fragmented(
                io.BytesIO(clip(21, audio=False)),
                on_created=lambda f: runs.append(
                    client.create_pipeline_run(pipeline["id"], f["id"])
                ),
            )
            every_frame = {"type": "sample_frames", "with": {"every_ms": 100}}
            client.create_pipeline_version(pipeline["id"], {"steps": {"frames": every_frame}})
            runs.append(client.create_pipeline_run(pipeline["id"], runs[0]["file_id"]))
            ended = [client.wait_for_pipeline_run(run["id"])["id"] for run in runs]
            return [
                [f["t_ms"] for f in client.iterate_pipeline_run_frames(i, "frames")] for i in ended
            ]

    assert await asyncio.to_thread(use) == [[*range(0, 21_000, step)] for step in (1000, 100)]


def test_the_blocking_client_has_every_method():
    def methods(kind):
        return {name for name, _ in inspect.getmembers(kind, callable) if name[0] != "_"}

    assert methods(Client) == methods(AsyncClient)

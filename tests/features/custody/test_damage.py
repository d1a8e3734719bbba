import hashlib
import os
import re

import pytest

from api.server.settings import Role
from stepruntime.convert.conversion import converter
from store.database.schema import INIT_INDEX, FrameRow, fragments, frames, parts
from store.media import integrity
from store.media.integrity import MediaDamagedError, item_of
from store.media.reader import Media
from tests.features.custody.support import (
    damage_fragment,
    flip_a_bit,
    overwrite,
    row_of,
)
from tests.support import boxes
from tests.support.api import running
from tests.support.media import clip, split
from tests.support.ways import by_tus, tus_file, tus_patch

DAMAGED = (409, "media_damaged")
ONLY_MEDIA = pytest.mark.parametrize("roles", [{Role.API, Role.INGEST}])


async def test_a_step_fails_once_on_an_altered_fragment_and_is_retried_after_a_restore(api, store):
    file_id, steps = await api.upload(clip(2, audio=False)), {"frames": {"type": "sample_frames"}}
    first_id = await api.start(steps, file_id)
    await api.succeeded(first_id)
    key, good = await damage_fragment(store, file_id, 1)
    run = await api.ended(await api.start(steps, file_id))
    assert (run["error"]["code"], run["steps"][0]["attempt"]) == ("media_damaged", 1)
    assert f"fragment 1 of file {file_id}" in run["error"]["message"]
    await overwrite(store, key, good)
    (await api.post(f"/pipeline-runs/{run['id']}/retry")).ok()
    await api.succeeded(run["id"])
    assert await api.frames(run["id"], "frames") == await api.frames(first_id, "frames")

    frame = await row_of(store, frames, step_id=run["steps"][0]["id"], t_ms=1000)
    jpeg = await store.media.verified.read(item_of(FrameRow(*frame)), 0, frame.byte_size)
    assert hashlib.sha256(jpeg).hexdigest() == frame.sha256
    await flip_a_bit(store, frame.blob_key, frame.blob_offset + 100)
    reply = await api.get(f"/files/{file_id}/pipeline-frames/{frame.step_id}/1000")
    assert reply.refusal == DAMAGED


@ONLY_MEDIA
@pytest.mark.parametrize("was_read_before", [False, True])
async def test_no_route_serves_an_altered_byte(api, store, was_read_before):
    init, (first, _) = split(clip(2, audio=False))
    file_id = await api.upload(clip(2, audio=False))
    playlist = (await api.download(f"/files/{file_id}/hls/1.m3u8")).decode()
    asked = {
        "content": {"Range": f"bytes={len(init) + len(first) - 1}-"},
        "clip": {"Range": "bytes=0-"},
        re.findall(r"segments/1/\d+\.m4s", playlist)[0]: {},
    }

    async def replies():
        return [await api.get(f"/files/{file_id}/{path}", asked[path]) for path in asked]

    before = [reply.body for reply in await replies()] if was_read_before else None
    key, good = await damage_fragment(store, file_id, 0)
    assert [reply.refusal for reply in await replies()] == [DAMAGED] * len(asked)
    await overwrite(store, key, good)
    after = await replies()
    assert [reply.status for reply in after] == [206, 206, 200]
    assert before in (None, [reply.body for reply in after])


@ONLY_MEDIA
async def test_an_altered_init_is_not_parsed(api, store):
    file_id = await api.new_file(boxes.init())
    await damage_fragment(store, file_id, INIT_INDEX)
    store.media = Media(store.database, store.blobs)  # as in a process that did not receive it
    assert (await api.get(f"/files/{file_id}/tracks/1")).refusal == DAMAGED


@ONLY_MEDIA
async def test_altered_bytes_never_become_an_acknowledged_fragment(api, store):
    data, file_id = boxes.init() + boxes.muxed(0), await tus_file(api, None)
    await tus_patch(api, file_id, 0, data[:-5])
    good = await flip_a_bit(store, key := (await row_of(store, parts, file_id=file_id)).blob_key)
    assert (await tus_patch(api, file_id, len(data) - 5, data[-5:])).refusal == DAMAGED
    await overwrite(store, key, good)
    assert (await tus_patch(api, file_id, len(data) - 5, data[-5:])).status == 204
    assert await api.content(file_id) == data

    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(2)
    (await api.put_fragment(file_id, 1, bodies[1])).ok(202)
    await damage_fragment(store, file_id, 1)
    assert (await api.put_fragment(file_id, 0, bodies[0])).ok()["next_fragment"] == 1


@ONLY_MEDIA
async def test_an_altered_part_is_not_converted(api, store, settings):
    file_id = await by_tus(api, clip(1, audio=False, movflags=""))
    await flip_a_bit(store, (await row_of(store, parts, file_id=file_id, start=0)).blob_key)
    async with running(converter(store, settings.data, 1, settings.lease_ms).run()):
        assert (await api.settled(file_id))["error"]["code"] == "media_damaged"


@ONLY_MEDIA
async def test_any_range_of_a_large_blob_is_right_with_little_remembered(api, store, monkeypatch):
    monkeypatch.setattr(integrity, "_REMEMBERED_BYTES", 2000)
    body = boxes.box(b"free", os.urandom(integrity.HASH_BYTES + 5)) + boxes.muxed(0)
    file_id = await api.new_file(boxes.init())
    await api.put_fragments(file_id, [body])
    item = item_of(await row_of(store, fragments, file_id=file_id, number=0))
    verified = integrity.VerifiedBlobs(store.blobs)
    await verified.read(item_of(await row_of(store, fragments, number=INIT_INDEX)), 0, 9)
    edges = (integrity.HASH_BYTES - 3, integrity.BLOCK_BYTES - 3, 0, len(body) - 9)
    for offset in edges:
        assert await verified.read(item, offset, 9) == body[offset : offset + 9]
    assert list(verified._known) == [item.extent]
    await flip_a_bit(store, item.extent.blob_key, item.extent.offset + integrity.HASH_BYTES)
    with pytest.raises(MediaDamagedError):
        await verified.read(item, 0, len(body))


@ONLY_MEDIA
async def test_a_bad_copy_in_the_cache_is_fetched_anew(api, store, site):
    if not site:
        pytest.skip("Only S3 has a cache.")
    item = item_of(await row_of(store, fragments, file_id=await api.synthetic(1), number=0))
    async with store.media.verified.local(item) as path:
        good = path.read_bytes()
        path.write_bytes(good[::-1])
    async with store.media.verified.local(item) as path:
        assert path.read_bytes() == good

"""Stored bytes that were altered are neither served nor copied into another file."""

import pytest

from store.database.schema import INIT_INDEX, frames
from tests.features.custody.support import damage_fragment, flip_a_bit, row_of
from tests.support import boxes
from tests.support.media import clip
from tests.support.ways import push

pytestmark = pytest.mark.embedded_only


async def test_an_altered_frame_is_not_served(api, store):
    file_id = await api.upload(clip(1, audio=False))
    run = await api.succeeded(await api.start({"frames": {"type": "sample_frames"}}, file_id))
    frame = await row_of(store, frames, step_id=run["steps"][0]["id"], t_ms=0)
    path = f"/files/{file_id}/pipeline-frames/{frame.step_id}/0"
    assert (await api.get(path, {"Range": "bytes=2-5"})).body == (await api.download(path))[2:6]
    await flip_a_bit(store, frame.blob_key, frame.blob_offset + 100)
    assert (await api.get(path)).refusal == (409, "media_damaged")


async def test_a_stream_does_not_roll_on_with_an_altered_init(api, store):
    init, first, second = boxes.init(), *boxes.seconds(2)
    file_id = (await push(api, "van", init + first, more=1, roll_ms=1000)).ok()["file_id"]
    await damage_fragment(store, file_id, INIT_INDEX, 12)  # in the `ftyp`
    assert (await push(api, "van", second, roll_ms=1000)).refusal == (409, "media_damaged")
    next_id = (await push(api, "van", init + second, roll_ms=1000)).ok()["file_id"]
    assert await api.content(next_id) == init + second

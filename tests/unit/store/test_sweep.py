from store.blobs import new_key
from store.custody.sweep import DAY_MS, HOUR_MS, sweep_blobs
from store.database import now_ms
from store.ids import new_id
from tests.support import boxes
from tests.support.media import clip


async def test_the_sweep_takes_only_old_blobs_that_no_row_names(api, store):
    file_id = await api.upload(clip())
    run_id = await api.start({"frames": {"type": "sample_frames"}}, file_id)
    await api.succeeded(run_id)
    frames = await api.frames(run_id, "frames")
    of_another_database = new_key(new_id())
    for key in (new_key(file_id), of_another_database):
        await store.blobs.put(key, [b"litter"])
    assert await sweep_blobs(store.database, store.blobs) == 0
    store.database.clock = lambda: now_ms() + DAY_MS + HOUR_MS
    assert await sweep_blobs(store.database, store.blobs) == 1
    assert await api.download(f"/files/{file_id}/content") == clip()
    assert await api.frames(run_id, "frames") == frames
    assert await store.blobs.read(of_another_database, 0, 6) == b"litter"


async def test_a_blob_that_took_over_an_hour_to_write_gains_no_row(api, store, monkeypatch):
    file_id, append = await api.new_file(boxes.init()), store.blobs.append

    async def slow_append(*asked):
        store.database.clock = lambda: now_ms() + 2 * HOUR_MS
        return await append(*asked)

    monkeypatch.setattr(store.blobs, "append", slow_append)
    assert (await api.put_fragment(file_id, 0, boxes.muxed(0))).refusal == (503, "unavailable")
    assert (await api.put_fragment(file_id, 0, boxes.muxed(0))).ok()["next_fragment"] == 1

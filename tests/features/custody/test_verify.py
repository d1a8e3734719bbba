import json

import pytest

from api.server.settings import Role
from store.custody.inventory import kept_file_ids
from store.custody.verify import Tally, verify_files
from store.database.schema import INIT_INDEX, frames, parts
from store.installation import check_media_belongs
from tests.features.custody.support import (
    damage_fragment,
    flip_a_bit,
    fragment_key,
    overwrite,
    row_of,
)
from tests.support import boxes
from tests.support.media import clip
from tests.support.processes import fragline
from tests.support.ways import tus_file, tus_patch


async def test_it_names_each_thing_that_is_missing_or_altered(api, store):
    file_id, good_id = await api.upload(clip(3, audio=False)), await api.synthetic(1)
    run = await api.succeeded(await api.start({"frames": {"type": "sample_frames"}}, file_id))
    open_id, step_id = await tus_file(api, None), run["steps"][0]["id"]
    await tus_patch(api, open_id, 0, boxes.init()[:20])
    keys = {n: await fragment_key(store, file_id, n) for n in (INIT_INDEX, 2)}
    frame = await row_of(store, frames, t_ms=1000)
    await store.database.write(lambda tx: tx.update(frames, step_id, 0, sha256=None))

    await store.blobs.delete([keys[INIT_INDEX]])
    await damage_fragment(store, file_id, 0)
    await overwrite(store, keys[2], (await flip_a_bit(store, keys[2]))[:-1])
    longer_key, good = await damage_fragment(store, longer_id := await api.synthetic(1), INIT_INDEX)
    await overwrite(store, longer_key, good + b"more")
    await flip_a_bit(store, frame.blob_key, frame.blob_offset)
    await flip_a_bit(store, (await row_of(store, parts, file_id=open_id)).blob_key)
    everything, one = await fragline("verify", "--json"), await fragline("verify", good_id)
    assert (everything.status, one.status, one.out) == (1, 0, "")
    found = json.loads(everything.out)
    assert (found["file_count"], found["unhashed_count"]) == (4, 1)
    assert {(each["file_id"], each["what"], each["problem"]) for each in found["problems"]} == {
        (file_id, "the init", "missing"),
        *((file_id, f"fragment {number}", "altered") for number in (0, 2)),
        (longer_id, "the init", "altered"),
        (file_id, f"the frame at 1000 ms of step {step_id}", "altered"),
        (open_id, "the part at byte 0", "altered"),
    }


@pytest.mark.parametrize("roles", [{Role.API, Role.INGEST}])
async def test_a_file_that_is_deleted_meanwhile_is_no_problem(api, store, monkeypatch):
    file_id, read, tally = await api.synthetic(1), store.blobs.read, Tally()

    async def read_late(*place):
        (await api.post(f"/files/{file_id}/delete")).ok()
        return await read(*place)

    monkeypatch.setattr(store.blobs, "read", read_late)
    await verify_files(store, kept_file_ids(store.database), tally)
    assert tally == Tally(file_count=1)


@pytest.mark.embedded_only
async def test_a_wrong_folder_or_id_does_not_pass_for_a_sound_one(store, tmp_path):
    await check_media_belongs(store.database, store.blobs)
    assert "has no fragline.db" in (await fragline("verify", "--data", tmp_path / "no")).only_error
    assert not (tmp_path / "no").exists()
    assert "does not exist" in (await fragline("verify", "nothing")).only_error

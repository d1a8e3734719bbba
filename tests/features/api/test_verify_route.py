"""`POST /files/:id/verify` speaks of the bytes in the store, whatever was read or cached before."""

import hashlib

import pytest

from store.database.schema import INIT_INDEX, parts
from tests.features.custody.support import damage_fragment, flip_a_bit, row_of
from tests.features.recordings.support import made
from tests.support import boxes
from tests.support.media import clip
from tests.support.ways import by_tus

DAMAGED = (409, "media_damaged")
CUT_SHORT = boxes.init() + b"".join(boxes.seconds(3))[:-10]


def sha256_of(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    "data", [clip(2), clip(2, movflags=""), CUT_SHORT], ids=["fragmented", "converted", "cut"]
)
async def test_it_gives_the_hash_of_the_senders_bytes(api, client, data):
    file_id = (await api.settled(await by_tus(api, data, size=3000)))["id"]
    verified = await client.verify_file(file_id)
    assert (verified["sha256"], verified["byte_size"]) == (sha256_of(data), len(data))


async def test_it_goes_through_a_file_of_many_fragments(api, client):
    file_id = await api.new_file(boxes.init())
    await api.put_fragments(file_id, bodies := boxes.seconds(205))
    verified = await client.verify_file(file_id)
    assert verified["sha256"] == sha256_of(boxes.init() + b"".join(bodies))


@pytest.mark.parametrize("number", [INIT_INDEX, 1])
@pytest.mark.parametrize("harm", ["altered", "missing"])
async def test_damage_is_found_though_the_file_was_just_read(api, store, number, harm):
    file_id = await api.upload(clip(2, audio=False))
    await api.content(file_id)
    (await api.post(f"/files/{file_id}/verify")).ok()
    key, _ = await damage_fragment(store, file_id, number, 40)
    if harm == "missing":
        await store.blobs.delete([key])
    assert (await api.post(f"/files/{file_id}/verify")).refusal == DAMAGED


@pytest.mark.parametrize("which", ["original", "conversion"])
async def test_damage_to_either_half_of_a_converted_file_is_found(api, store, which):
    file_id = (await api.settled(await by_tus(api, made("ts"))))["id"]
    if which == "original":
        await flip_a_bit(store, (await row_of(store, parts, file_id=file_id, start=0)).blob_key, 40)
    else:
        await damage_fragment(store, file_id, 0, 40)
    assert (await api.post(f"/files/{file_id}/verify")).refusal == DAMAGED


async def test_a_deleted_file_has_no_hash(api):
    file_id = await api.synthetic(1)
    (await api.post(f"/files/{file_id}/delete")).ok()
    assert (await api.post(f"/files/{file_id}/verify")).refusal == (409, "file_deleted")

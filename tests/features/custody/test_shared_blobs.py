"""Every reader goes by key, offset and size, so a file's pieces may lie in one blob."""

import hashlib

import pytest

from api.server.settings import ALL_ROLES, Role
from stepruntime.convert.conversion import converter
from store.blobs import new_key
from store.custody.inventory import blobs_of, kept_file_ids
from store.custody.verify import Tally, verify_files
from store.database.schema import files, fragments, parts
from tests.features.custody.support import flip_a_bit, row_of
from tests.support.api import running, segment
from tests.support.media import clip
from tests.support.ways import in_pieces, tus_file, tus_patch


async def pack(store, file_id):
    """Moves the file's fragments and parts into one blob, the last of them first."""
    key, data, offsets = new_key(file_id), b"", {}
    for blob in reversed(await store.database.read(blobs_of, file_id)):
        offsets[blob.key] = len(data)
        data += await store.blobs.read(blob.key, 0, blob.byte_size)
    await store.blobs.put(key, [data])

    def move(tx):
        for old, offset in offsets.items():
            for table in (fragments, parts):
                moved = table.update().filter_by(blob_key=old)
                tx.execute(moved.values(blob_key=key, blob_offset=offset))

    await store.database.write(move)
    init = await row_of(store, fragments, file_id=file_id, number=-1)
    if init:
        await store.database.write(lambda tx: tx.update(files, file_id, init_key=key))
    await store.blobs.delete(list(offsets))
    assert len(offsets) > 2
    return key


async def problems(store):
    await verify_files(store, kept_file_ids(store.database), tally := Tally())
    return [(each.what, each.problem) for each in tally.problems]


async def test_a_packed_file_reads_decodes_and_verifies_as_a_loose_one(api, store):
    data = clip(4, cuts=(15,))
    loose, packed = await api.upload(data), await api.upload(data)
    await api.settled(loose), await api.settled(packed)
    key = await pack(store, packed)

    async def seen(file_id):
        steps = {"frames": segment("sample_frames"), "scenes": segment("detect_scenes")}
        run = await api.succeeded(await api.start(steps, file_id))
        paths = ("content", "tracks/1", "tracks/2", "clip")
        return (
            [await api.download(f"/files/{file_id}/{path}") for path in paths],
            await api.frames(run["id"], "frames"),
            await api.cuts(run["id"], "scenes"),
        )

    expected = await seen(loose)
    assert all(expected)
    assert await seen(packed) == expected
    rehashed = (await api.post(f"/files/{packed}/verify")).ok()
    assert (rehashed["sha256"], await problems(store)) == (hashlib.sha256(data).hexdigest(), [])

    damaged = await row_of(store, fragments, file_id=packed, number=1)
    await flip_a_bit(store, key, damaged.blob_offset + damaged.byte_size - 1)
    assert await problems(store) == [("fragment 1", "altered")]


@pytest.mark.parametrize("roles", [ALL_ROLES - {Role.WORKER}])
async def test_packed_parts_are_converted(api, store, settings):
    data = clip(3, movflags=None)
    file_id = await tus_file(api, len(data))
    for offset, piece in in_pieces(data, len(data) // 4):
        await tus_patch(api, file_id, offset, piece)
    await pack(store, file_id)
    async with running(converter(store, settings.data, 1, settings.lease_ms).run()):
        file = await api.settled(file_id)
    assert (file["status"], file["warnings"]) == ("ready", [])
    assert file["duration_ms"] == pytest.approx(3000, abs=100)
    assert await api.content(file_id) == data

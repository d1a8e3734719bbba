import asyncio
import io
import random

import pytest

from store.blobs import new_key
from store.errors import BlobMissingError, SetupError
from store.ids import new_id
from store.installation import check_media_belongs

DATA = random.Random(1).randbytes(300_000)


@pytest.fixture
def blobs(store):
    return store.blobs


async def listed(blobs):
    return {file: sorted(each.key for each in its) async for file, its in blobs.by_file() if its}


@pytest.mark.parametrize("in_memory", [True, False])
async def test_any_range_reads_back(blobs, in_memory):
    key, spooled = new_key(new_id()), io.BytesIO()
    spooled.write(DATA)
    await blobs.put(key, [DATA[:7], b"", DATA[7:]] if in_memory else spooled)
    for offset, size in [(0, len(DATA)), (0, 1), (299_999, 1), (1000, 70_000), (5, 0)]:
        assert await blobs.read(key, offset, size) == DATA[offset : offset + size]
    async with blobs.local(key) as path:
        assert path.read_bytes() == DATA


async def test_what_is_not_all_there_is_missing(blobs):
    key, absent = new_key(new_id()), new_key(new_id())
    await blobs.put(key, [b"12345"])
    for place in [(absent, 0, 1), (key, 3, 3), (key, 5, 1)]:
        with pytest.raises(BlobMissingError):
            await blobs.read(*place)
    with pytest.raises(BlobMissingError):
        async with blobs.local(absent):
            pass


async def test_deleting_takes_only_what_it_names(blobs):
    first, second = new_id(), new_id()
    keys = [new_key(file_id) for file_id in (first, first, second, second)]
    for key in keys:
        await blobs.put(key, [b"x"])
    assert await listed(blobs) == {first: sorted(keys[:2]), second: sorted(keys[2:])}
    await blobs.delete([])
    await blobs.delete([keys[0], new_key(first)])
    await blobs.delete_file(second)
    await blobs.delete_file(new_id())
    assert await listed(blobs) == {first: [keys[1]]}


async def test_a_large_blob_from_a_file(blobs, tmp_path):
    key, data = new_key(new_id()), DATA * 70
    with (tmp_path / "spool").open("w+b") as spooled:
        spooled.write(data)
        await blobs.put(key, spooled)
    for offset in (0, 100, 500_000, 524_280, 50, len(data) - 20):
        assert await blobs.read(key, offset, 20) == data[offset : offset + 20]
    async with blobs.local(key) as path:
        assert path.read_bytes() == data
    await blobs.delete([key])
    with pytest.raises(BlobMissingError):
        await blobs.read(key, 0, 20)


async def test_more_blobs_than_one_listing_holds(blobs):
    keys = {file_id: [new_key(file_id) for _ in range(510)] for file_id in (new_id(), new_id())}
    await asyncio.gather(*(blobs.put(key, [b"x"]) for its in keys.values() for key in its))
    assert await listed(blobs) == keys


async def test_media_that_is_not_this_databases_is_refused(store):
    for _ in range(2):
        await asyncio.gather(*(check_media_belongs(store.database, store.blobs) for _ in range(3)))
    (marks,) = (await listed(store.blobs)).values()
    assert len(marks) == 1
    await store.blobs.delete(marks)
    with pytest.raises(SetupError, match="FRAGLINE_S3_URL"):
        await check_media_belongs(store.database, store.blobs)

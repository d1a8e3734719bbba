import io
import random

import pytest

from store.blobs import new_key
from store.errors import BlobMissingError
from store.ids import new_id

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

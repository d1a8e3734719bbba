import asyncio
from contextlib import asynccontextmanager

import pytest

from store.blobs.cache import BlobCache
from store.errors import StoreUnavailableError
from tests.support.api import until

SIZE = 10_000


@asynccontextmanager
async def cache_of(root, room_for, **options):
    fetched = []

    async def fetch(place, path):
        key, _ = place
        fetched.append(key)
        await asyncio.to_thread(path.write_bytes, key.encode() * SIZE)
        if key == "!":
            raise StoreUnavailableError("It broke off.")
        return SIZE

    cache = BlobCache(root, room_for * SIZE, fetch, **options)
    await cache.open()
    try:
        yield cache, fetched
    finally:
        await cache.close()


async def borrow(cache, *keys):
    for key in keys:
        async with cache.lend(key) as path:
            assert path.read_bytes() == key.encode() * SIZE


def on_disk(root):
    return sorted(path.read_text()[0] for path in root.glob("*/*"))


async def test_borrowers_share_one_fetch_and_the_least_recently_used_goes(tmp_path):
    async with cache_of(tmp_path, room_for=2) as (cache, fetched):
        await asyncio.gather(*(borrow(cache, "a") for _ in range(5)))
        await borrow(cache, *"baca")
        assert (fetched, on_disk(tmp_path)) == ([*"abc"], [*"ac"])
    assert on_disk(tmp_path) == []


async def test_what_is_lent_stays_and_a_failed_fetch_leaves_nothing(tmp_path):
    async with cache_of(tmp_path, room_for=1) as (cache, fetched), cache.lend("a"):
        await borrow(cache, "b")
        for _ in range(2):
            with pytest.raises(StoreUnavailableError):
                await borrow(cache, "!")
        assert (fetched, on_disk(tmp_path)) == ([*"ab!!"], ["a"])


async def test_copies_expire(tmp_path):
    async def is_empty():
        return not on_disk(tmp_path)

    async with cache_of(tmp_path, room_for=9, keep_s=0.2) as (cache, _):
        await borrow(cache, "a")
        await until(is_empty)


async def test_a_start_clears_what_a_killed_process_left_and_spares_a_live_one(tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1" / "left").write_text("x")
    async with cache_of(tmp_path, room_for=1) as (first, _):
        await borrow(first, "a")
        async with cache_of(tmp_path, room_for=1):
            assert on_disk(tmp_path) == ["a"]


async def test_a_start_clears_the_folders_that_no_process_will_take_again(tmp_path):
    (tmp_path / "3").mkdir()
    (tmp_path / "3" / "left").write_text("x")
    (tmp_path / "3.lock").touch()
    async with cache_of(tmp_path, room_for=1):
        assert on_disk(tmp_path) == []


async def test_a_copy_that_is_forgotten_while_lent_goes_when_it_comes_back(tmp_path):
    async with cache_of(tmp_path, room_for=9) as (cache, _):
        async with cache.lend("a"):
            cache.forget(["a"])
            assert on_disk(tmp_path) == ["a"]
        assert on_disk(tmp_path) == []

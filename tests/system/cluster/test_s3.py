"""MinIO behind a relay, which counts, breaks or encrypts what passes."""

import asyncio
import os
import random
import re
import shutil
import ssl
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from api.server.backends import make_store
from store.blobs import new_key
from store.errors import StoreUnavailableError
from store.ids import new_id
from tests.support.api import MAIN_STEPS, segment
from tests.support.link import link_to
from tests.support.media import clip, split

DATA = random.Random(2).randbytes(200_000)


@pytest.fixture
def blobs_behind(settings, monkeypatch):
    @asynccontextmanager
    async def behind(**link):
        async with link_to(os.environ["AWS_ENDPOINT_URL"], **link) as url:
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            async with make_store(settings).opened() as store:
                yield store.blobs

    return behind


class Mishap:
    """Once armed, it changes one chunk in the middle of the next body."""

    def __init__(self, change):
        self._change, self._chunks_left = change, 0

    def __call__(self, chunk):
        if len(chunk) < 4096:
            return chunk
        self._chunks_left -= 1
        return chunk if self._chunks_left else self._change(chunk)

    def arm(self):
        self._chunks_left = 10


async def test_bodies_that_break_off_are_sent_and_read_again(blobs_behind):
    breaks = []
    mishap = Mishap(breaks.append)
    async with blobs_behind(upstream=mishap, downstream=mishap) as blobs:
        mishap.arm()
        await blobs.put(key := new_key(new_id()), [DATA])
        mishap.arm()
        async with blobs.local(key) as path:
            assert path.read_bytes() == DATA
        mishap.arm()
        assert await blobs.read(key, 0, len(DATA)) == DATA
    assert len(breaks) == 3


async def test_a_body_that_is_damaged_on_its_way_is_not_stored(blobs_behind):
    mishap = Mishap(lambda chunk: chunk[::-1])
    async with blobs_behind(upstream=mishap) as blobs:
        mishap.arm()
        with pytest.raises(StoreUnavailableError, match="Digest"):
            await blobs.put(new_key(new_id()), [DATA])
        assert [each async for each in blobs.by_file()] == []


async def test_https_with_an_authority_of_ones_own(blobs_behind, site, monkeypatch):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(site.path("tls/both.pem"))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(site.path("tls/ca.pem")))
    async with blobs_behind(tls=tls) as blobs:
        await blobs.put(key := new_key(new_id()), [DATA])
        assert await blobs.read(key, 9, 5) == DATA[9:14]


async def test_a_cache_that_was_wiped_is_filled_again_and_a_broken_one_is_named(store, settings):
    await store.blobs.put(key := new_key(new_id()), [DATA])
    for _ in range(2):
        async with store.blobs.local(key) as path:
            assert path.read_bytes() == DATA
        shutil.rmtree(settings.data / "cache")
    (settings.data / "cache").mkdir()
    path.parent.touch()
    with pytest.raises(StoreUnavailableError, match="The cache in"):
        async with store.blobs.local(key):
            pass


async def test_only_what_is_asked_of_a_pack_is_fetched(store):
    await store.blobs.put(key := f"{new_key(new_id())}.pack", [DATA])
    async with store.blobs.local(key, range(20_000, 20_100)) as path:
        assert path.read_bytes() == bytes(20_000) + DATA[20_000:20_100]
    store.blobs.forget([key])
    assert not path.exists()


async def test_a_files_blobs_are_deleted_in_one_request(blobs_behind):
    file_id, methods = new_id(), []

    def note(chunk):
        methods.extend(each for each in (b"DELETE", b"POST") if chunk.startswith(each))
        return chunk

    async with blobs_behind(upstream=note) as blobs:
        await asyncio.gather(*(blobs.put(new_key(file_id), [b"x"]) for _ in range(20)))
        await blobs.delete_file(file_id)
        assert (methods, [each async for each in blobs.by_file()]) == ([b"POST"], [])


async def test_requests_at_once_are_bounded(blobs_behind):
    counts, most = Counter(), []

    def count(kind, start):
        def pass_on(chunk):
            counts[kind] += chunk.startswith(start)
            most.append(counts["sent"] - counts["answered"])
            return chunk

        return pass_on

    link = {"upstream": count("sent", (b"GET", b"PUT")), "downstream": count("answered", b"HTTP/")}
    async with blobs_behind(**link) as blobs:
        await asyncio.gather(*(blobs.put(new_key(new_id()), [b"x"]) for _ in range(150)))
    assert 1 < max(most) <= 32


class TestFetches:
    @pytest.fixture
    async def gets(self, environment, monkeypatch):
        found = []

        def note(chunk):
            found.extend(re.findall(rb"^GET (\S+/[0-9a-f-]{36}) ", chunk))
            return chunk

        async with link_to(os.environ["AWS_ENDPOINT_URL"], note) as url:
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            yield found

    async def test_steps_on_the_same_media_fetch_it_once(self, gets, api):
        data, then = clip(8, audio=False), segment("sample_frames", needs=["scenes"])
        await api.succeeded(await api.start(MAIN_STEPS | {"then": then}, await api.upload(data)))
        assert len(gets) == len(set(gets)) == len(split(data)[1])  # the init is parsed as it comes

    async def test_a_track_takes_a_request_for_each_fragment_at_most(self, gets, api):
        file_id = await api.upload(data := clip(8))
        await api.download(f"/files/{file_id}/tracks/1")
        assert len(gets) <= 1 + len(split(data)[1])

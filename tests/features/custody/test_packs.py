"""On a disk, a recording's fragments lie in one growing file, and so do each step's frames."""

import os
import sys

import pytest

from store.blobs import packs
from store.blobs.folder import FolderBlobs
from store.custody.inventory import kept_file_ids
from store.custody.sweep import DAY_MS, HOUR_MS, sweep_blobs
from store.custody.verify import Tally, verify_files
from store.database import now_ms
from tests.features.custody.support import damage_fragment, fragment_key
from tests.support import boxes
from tests.support.api import digest_header, segment
from tests.support.media import clip
from tests.support.ways import in_pieces, tus_file, tus_patch

pytestmark = pytest.mark.embedded_only

BULK = boxes.box(b"free", os.urandom(1 << 20))
HAS_HOLES = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux makes holes.")


def paths_of(settings, file_id):
    return sorted((settings.data / "media" / file_id).iterdir())


def used_bytes(settings, file_id):
    return sum(path.stat().st_blocks * 512 for path in paths_of(settings, file_id))


async def problems(store):
    await verify_files(store, kept_file_ids(store.database), tally := Tally())
    return [(each.what, each.problem) for each in tally.problems]


async def test_a_recording_and_its_frames_are_three_files(api, store, settings):
    file_id = await api.upload(data := clip())
    run = await api.succeeded(await api.start({"frames": segment("sample_frames", 1000)}, file_id))
    assert [path.suffix for path in paths_of(settings, file_id)] == ["", ".pack", ".pack"]
    assert await api.content(file_id) == data
    assert len({jpeg for *_, jpeg in await api.frames(run["id"], "frames")}) == 6
    assert await problems(store) == []
    await damage_fragment(store, file_id, 3)
    assert await problems(store) == [("fragment 3", "altered")]


async def test_the_parts_of_an_ordinary_mp4_share_a_pack(api, settings):
    file_id = await tus_file(api, len(data := clip(3, movflags=None)))
    for offset, piece in in_pieces(data, len(data) // 8):
        await tus_patch(api, file_id, offset, piece)
    assert (await api.settled(file_id))["status"] == "ready"
    assert [path.suffix for path in paths_of(settings, file_id)].count(".pack") == 1
    assert len(paths_of(settings, file_id)) == 2
    assert await api.content(file_id) == data


async def test_a_torn_tail_is_neither_read_nor_written_over(api, store, settings, monkeypatch):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(3)
    await api.put_fragments(file_id, bodies[:2])
    path = settings.data / "media" / await fragment_key(store, file_id, 0)
    path.write_bytes(torn := path.read_bytes() + bodies[2][:40])
    monkeypatch.setattr(store, "blobs", FolderBlobs(settings.data / "media"))  # as after a restart
    await api.put_fragments(file_id, bodies[2:], first=2)
    assert await api.content(file_id) == boxes.init() + b"".join(bodies)
    assert (path.read_bytes(), await problems(store)) == (torn, [])


@pytest.mark.parametrize("limit", ["MAX_PACK_BYTES", "LONGEST_OPEN_MS"])
async def test_a_pack_that_is_full_or_old_is_followed_by_another(api, settings, monkeypatch, limit):
    monkeypatch.setattr(packs, limit, -1)
    await api.put_fragments(file_id := await api.new_file(boxes.init()), boxes.seconds(3))
    assert [path.suffix for path in paths_of(settings, file_id)] == ["", *[".pack"] * 3]
    assert await api.content(file_id) == boxes.init() + b"".join(boxes.seconds(3))


async def test_bytes_never_go_to_a_pack_that_was_removed(api, store, settings):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(2)
    await api.put_fragments(file_id, bodies[:1])
    (settings.data / "media" / await fragment_key(store, file_id, 0)).unlink()
    await api.put_fragments(file_id, bodies[1:], first=1)
    assert await problems(store) == [("fragment 0", "missing")]


@HAS_HOLES
async def test_a_fragment_that_its_commit_refuses_takes_no_room(api, settings):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(2)
    for number, body in enumerate(bodies):
        headers = digest_header(BULK + body) | {"Upload-Offset": "1"}
        path = f"/files/{file_id}/fragments/{number}"
        assert (await api.send("PUT", path, headers, data=BULK + body)).status == 409
        assert used_bytes(settings, file_id) < len(BULK) / 10
        await api.put_fragments(file_id, [body], first=number)
    assert await api.content(file_id) == boxes.init() + b"".join(bodies)


@HAS_HOLES
async def test_the_sweep_frees_what_no_row_names_in_a_pack(api, store, settings):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(4)
    for number, body in enumerate(bodies[:2]):
        await api.put_fragments(file_id, [body], first=number)
        (await api.put_fragment(file_id, 3, BULK + bodies[3])).ok(202)
        (await api.send("DELETE", f"/files/{file_id}/fragments/held")).ok()
    await sweep_blobs(store.database, store.blobs)
    assert used_bytes(settings, file_id) > 2 * len(BULK)
    store.database.clock = lambda: now_ms() + DAY_MS + HOUR_MS
    await sweep_blobs(store.database, store.blobs)
    assert used_bytes(settings, file_id) < len(BULK) / 10
    assert await api.content(file_id) == boxes.init() + b"".join(bodies[:2])

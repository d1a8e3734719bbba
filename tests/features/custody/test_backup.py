import json
import stat
from contextlib import asynccontextmanager, nullcontext

import aiohttp
import pytest

from api.server import backups, engine
from api.server.backends import make_store, secret_key, visited_store
from api.server.settings import ALL_ROLES, Role, embedded_settings, load_settings
from services.scratch import scratch_installation
from store.custody import backup_folder
from store.custody.inventory import kept_file_ids
from store.custody.verify import Tally, verify_files
from store.errors import SetupError, StoreUnavailableError
from store.installation import check_media_belongs
from tests.features.custody.support import damage_fragment, found_in, fragment_key
from tests.features.recordings import support as recordings
from tests.support import boxes
from tests.support.api import Api, segment
from tests.support.media import clip, split
from tests.support.processes import fragline
from tests.support.service import calling
from tests.support.ways import tus_file, tus_offset, tus_patch

FEW_ROLES = {Role.API, Role.INGEST}
ONLY_MEDIA = pytest.mark.parametrize("roles", [FEW_ROLES])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "backup"


@pytest.fixture
def back_up(store, settings, folder):
    async def back_up(to=folder):
        await check_media_belongs(store.database, store.blobs)
        await backups.back_up(store, settings.data, secret_key(settings), to, tally := Tally())
        return tally

    return back_up


@asynccontextmanager
async def serving(settings, key, roles):
    async with make_store(settings).opened() as store:
        await check_media_belongs(store.database, store.blobs)
        services = engine.make_services(store, settings, roles)
        async with (
            engine.listening(services, "127.0.0.1", 0) as url,
            engine.running_roles(services),
            aiohttp.ClientSession() as session,
        ):
            yield Api(session, url, key)


async def verified(folder):
    async with visited_store(embedded_settings(folder)) as store:
        await verify_files(store, kept_file_ids(store.database), tally := Tally())
    return tally.file_count, tally.problems


def marked(word):
    return boxes.box(b"free", word) + boxes.muxed(0)


async def file_with(api, word):
    await api.put_fragments(file_id := await api.new_file(boxes.init()), [marked(word)])
    return file_id


async def test_a_backup_taken_in_mid_upload_is_restored_and_its_work_finishes(
    api, endpoint, folder, site, tmp_path, monkeypatch
):
    service = await endpoint(lambda _: {})
    steps = {"frames": segment("sample_frames"), "model": calling(service.id)}
    file_id, run_id, fragments = await api.in_mid_upload(steps)
    data, tus_id = boxes.init() + boxes.muxed(0), await tus_file(api, None)
    await tus_patch(api, tus_id, 0, data[:-5])
    assert (await fragline("backup", folder, "--json")).json["file_count"] == 2
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))}
    assert modes == {0o600, 0o700}

    async with scratch_installation(site) if site else nullcontext({}) as variables:
        for name, value in (variables | {"FRAGLINE_DATA": str(tmp_path / "new")}).items():
            monkeypatch.setenv(name, value)
        assert (await fragline("restore", folder, "--json")).json["problems"] == []
        async with serving(load_settings(), api.key, ALL_ROLES) as restored:
            await restored.put_fragments(file_id, fragments[3:], first=3)
            await restored.seal(file_id, len(fragments))
            assert (await tus_patch(restored, tus_id, len(data) - 5, data[-5:])).status == 204
            await restored.succeeded(run_id)
            assert len(await restored.frames(run_id, "frames")) == 6
            assert split(await restored.content(file_id)) == split(clip(audio=False))
            assert await restored.content(tus_id) == data
        assert service.heard[0].verified(service.secret)
        async with visited_store(load_settings()) as used:
            with pytest.raises(SetupError, match="has been used"):
                await backups.restore(used, load_settings(), folder, Tally())


@ONLY_MEDIA
async def test_what_changes_while_blobs_are_copied_leaves_it_consistent(
    api, store, back_up, folder, monkeypatch
):
    doomed_id, held_id = await file_with(api, b"<doomed>"), await api.new_file(boxes.init())
    (await api.post(f"/files/{doomed_id}/hold", {"reason": "Claim"})).ok()
    (await api.put_fragment(held_id, 1, boxes.muxed(1000))).ok(202)
    data, tus_id = boxes.init() + b"".join(boxes.seconds(2)), await tus_file(api, None)
    await tus_patch(api, tus_id, 0, data[:-5])
    snapshot = backups._snapshot

    async def snapshot_and_go_on(*arguments):
        await snapshot(*arguments)
        (await api.send("DELETE", f"/files/{doomed_id}/hold")).ok()
        (await api.post(f"/files/{doomed_id}/delete")).ok()
        await damage_fragment(store, held_id, 1)  # so that it is dropped
        await api.put_fragments(held_id, [boxes.muxed(0)])
        assert (await tus_patch(api, tus_id, len(data) - 5, data[-5:])).status == 204

    monkeypatch.setattr(backups, "_snapshot", snapshot_and_go_on)
    assert (await back_up()).problems == []
    assert await verified(folder) == (2, [])
    assert not await found_in(folder, {"media": b"<doomed>"})
    async with serving(embedded_settings(folder), api.key, FEW_ROLES) as restored:
        assert (await restored.file(doomed_id))["status"] == "deleted"
        offset = await tus_offset(restored, tus_id)
        assert offset == len(boxes.init() + boxes.muxed(0))
        assert (await tus_patch(restored, tus_id, offset, data[offset:])).status == 204
        assert await restored.content(tus_id) == data
    with pytest.raises(SetupError, match="neither empty nor a backup"):
        await back_up()  # now that a server has used it


@ONLY_MEDIA
async def test_a_later_backup_adds_mends_and_prunes_and_never_spoils_a_good_copy(
    api, store, back_up, folder
):
    rotting_id, mended_id, deleted_id = [await file_with(api, b"<%d>" % n) for n in range(3)]
    await back_up()
    await damage_fragment(store, rotting_id, 0)
    (folder / "media" / await fragment_key(store, mended_id, 0)).write_bytes(b"rot")
    (await api.post(f"/files/{deleted_id}/delete")).ok()
    new_id = await file_with(api, b"<new and altered>")
    await damage_fragment(store, new_id, 0)
    (problem,) = (await back_up()).problems
    assert problem[:3] == (new_id, "fragment 0", "altered")
    assert await verified(folder) == (3, [problem])
    needles = {"deleted": marked(b"<2>"), "altered": b"<new and altered>"}
    assert await found_in(folder, needles) == {"altered"}


@ONLY_MEDIA
async def test_a_recording_that_has_grown_and_rotted_since_is_whole_in_the_backup(
    api, store, back_up, folder
):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(4)
    await api.put_fragments(file_id, bodies[:2])
    await back_up()
    await api.put_fragments(file_id, bodies[2:], first=2)
    await damage_fragment(store, file_id, 1)
    assert (await back_up()).problems == []
    async with serving(embedded_settings(folder), api.key, FEW_ROLES) as restored:
        assert await restored.content(file_id) == boxes.init() + b"".join(bodies)


@ONLY_MEDIA
async def test_mending_from_an_older_backup_keeps_what_came_since(api, store, back_up, folder):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(5)
    await api.put_fragments(file_id, bodies[:2])
    await back_up()
    await api.put_fragments(file_id, bodies[2:4], first=2)
    await store.blobs.delete([await fragment_key(store, file_id, -1)])
    await damage_fragment(store, file_id, 1)
    await damage_fragment(store, file_id, 3)
    mended = await fragline("verify", "--mend", folder, "--json")
    found = json.loads(mended.out)
    assert (mended.status, found["mended_count"]) == (1, 2)
    assert [(it["what"], it["problem"]) for it in found["problems"]] == [("fragment 3", "altered")]
    await damage_fragment(store, file_id, 3)  # which flips the bit back
    await api.put_fragments(file_id, bodies[4:], first=4)
    assert await api.content(file_id) == boxes.init() + b"".join(bodies)
    assert "is not a backup" in (await fragline("verify", "--mend", folder.parent)).only_error


@ONLY_MEDIA
@pytest.mark.embedded_only
async def test_one_that_is_interrupted_is_refused_or_is_still_the_one_before(
    api, store, back_up, folder, monkeypatch
):
    async def interrupted():
        async def fail(*_):
            raise StoreUnavailableError("It broke off.")

        await file_with(api, b"more")
        with monkeypatch.context() as patch:
            patch.setattr(backups, "put_media_mark", fail)
            with pytest.raises(StoreUnavailableError):
                await back_up()

    await interrupted()
    for use in (backups.check_is_backup, lambda path: make_store(embedded_settings(path))):
        with pytest.raises(SetupError, match="did not finish"):
            use(folder)
    await back_up()
    await interrupted()
    assert await verified(folder) == (1, [])


@pytest.mark.embedded_only
async def test_a_bad_destination_is_refused_untouched(back_up, settings, folder, tmp_path):
    (others := tmp_path / "others").mkdir()
    backup_folder.write_note(others, "installation/another")
    for to, told in (
        (settings.data, "in the data folder"),
        (settings.data / "media" / "backup", "in the data folder"),
        (tmp_path, "neither empty nor a backup"),
        (others, "another installation"),
        (others / "backup.json", "not a folder"),
    ):
        before = set(to.glob("back*"))
        with pytest.raises(SetupError, match=told):
            await back_up(to)
        assert set(to.glob("back*")) == before
    await back_up()
    with backup_folder.locked(folder), pytest.raises(SetupError, match="being written"):
        await back_up()
    assert "No such file" in (await fragline("backup", tmp_path / "no" / "parent")).only_error


async def test_recordings_in_mid_upload_go_on_after_a_restore(api, back_up, folder):
    options = f"{recordings.H264} -c:a aac -movflags faststart"
    sent = [recordings.made(each, options, maps=recordings.TWO_CAMERAS) for each in ("mp4", "ts")]
    file_ids = [await tus_file(api, len(data), stream="truck") for data in sent]
    for file_id, data in zip(file_ids, sent, strict=True):
        await tus_patch(api, file_id, 0, data[: len(data) * 2 // 3])
    assert ((await back_up()).problems, await verified(folder)) == ([], (4, []))
    async with serving(embedded_settings(folder), api.key, ALL_ROLES) as restored:
        for file_id, data in zip(file_ids, sent, strict=True):
            offset = await tus_offset(restored, file_id)
            await tus_patch(restored, file_id, offset, data[offset:])
            (rear_id,) = (await recordings.ready(restored, file_id))["sibling_file_ids"]
            rear = await recordings.pictures(restored, await recordings.ready(restored, rear_id))
            recordings.assert_same_pictures(rear, recordings.decoded(data, "v:1"))
            assert await restored.content(rear_id) == data

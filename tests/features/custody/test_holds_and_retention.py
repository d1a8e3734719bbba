import asyncio

import pytest

from api.server.settings import Role
from scheduler.control import retention
from scheduler.rules.retention import Retention
from store.custody.sweep import DAY_MS
from store.database.schema import audit_entries
from store.files.model import change_status, load_file, mark_ready
from store.files.new_files import NewFile, insert_file
from store.ids import new_id
from store.runs import renders
from tests.features.custody.support import row_of
from tests.support import boxes
from tests.support.api import until
from tests.support.ways import TUS, tus_file, tus_patch

DAY_MINUTES = 24 * 60
WITHOUT_UPKEEP = pytest.mark.parametrize("roles", [{Role.API, Role.INGEST, Role.WINDOWER}])


async def hold(api, file_id):
    return await api.post(f"/files/{file_id}/hold", {"reason": "Claim 4471"})


async def release(api, file_id):
    (await api.send("DELETE", f"/files/{file_id}/hold")).ok()


async def made_from(store, file_id, is_whole=True):
    def make(tx):
        org_id, new = load_file(tx, file_id).org_id, NewFile("render.mp4", upload_method="step")
        source = {"source_file_id": file_id, "source_run_id": new_id(), "source_step_key": "copy"}
        made = insert_file(tx, org_id, new_id(), new, **source)
        if is_whole:
            change_status(tx, made, "processing")
            mark_ready(tx, load_file(tx, made.id))
        return made.id

    return await store.database.write(make)


async def ready_file(api):
    return (await api.settled(await api.synthetic(1)))["id"]


async def deleted(api):
    return {each["id"] for each in await api.every("/files", status="deleted")}


@WITHOUT_UPKEEP
async def test_a_hold_on_a_file_or_on_one_made_from_it_refuses_every_delete(api, store):
    file_id, data = await tus_file(api, None), boxes.init() + boxes.muxed(0)
    await tus_patch(api, file_id, 0, data)
    render_id = await made_from(store, await made_from(store, file_id))
    for held_id in (file_id, render_id):
        (await hold(api, held_id)).ok()
        assert (await api.post(f"/files/{file_id}/delete")).refusal == (409, "file_held")
        assert (await api.send("DELETE", f"/tus/{file_id}", TUS)).refusal == (409, "file_held")
        assert (await deleted(api), await api.content(file_id)) == (set(), data)
        await release(api, held_id)
    assert (await api.send("DELETE", f"/tus/{file_id}", TUS)).status == 204
    assert len(await deleted(api)) == 3


@WITHOUT_UPKEEP
async def test_a_hold_covers_what_was_and_what_will_be_made_from_the_file(api, store, move_clock):
    earlier_id = await made_from(store, file_id := await ready_file(api))
    (await hold(api, file_id)).ok()
    later_id = await made_from(store, earlier_id)
    move_clock(2 * DAY_MINUTES)
    assert await retention.expire_files(store.database, Retention(DAY_MS)) == 0
    for made_id in (earlier_id, later_id):
        assert (await api.file(made_id))["hold"]["file_id"] == file_id
        assert (await api.post(f"/files/{made_id}/delete")).refusal == (409, "file_held")
        assert (await api.send("DELETE", f"/files/{made_id}/hold")).refusal == (409, "file_held")
    (await hold(api, earlier_id)).ok()
    await release(api, file_id)
    assert (await api.file(later_id))["hold"]["file_id"] == earlier_id
    await release(api, earlier_id)
    (await api.post(f"/files/{later_id}/delete")).ok()


@WITHOUT_UPKEEP
async def test_of_a_hold_and_a_delete_at_once_exactly_one_wins(api, store):
    for _ in range(5):
        render_id = await made_from(store, file_id := await api.new_file())
        replies = await asyncio.gather(api.post(f"/files/{file_id}/delete"), hold(api, render_id))
        assert sorted(reply.status for reply in replies) == [200, 409]
        assert (render_id in await deleted(api)) == (replies[0].status == 200)


@WITHOUT_UPKEEP
async def test_half_a_render_that_is_held_fails_and_stays(api, store):
    render_id = await made_from(store, await api.new_file(), is_whole=False)
    (await hold(api, render_id)).ok()
    assert not await store.database.write(renders.discard, render_id)
    assert (await api.file(render_id))["error"]["code"] == "render_incomplete"


@WITHOUT_UPKEEP
async def test_retention_takes_old_files_that_nothing_needs(api, store, move_clock, monkeypatch):
    monkeypatch.setattr(retention, "_LOCKED_DUE", retention._LOCKED_DUE.limit(2))
    held, source_of_held, in_a_run, old = [await ready_file(api) for _ in range(4)]
    held_render = await made_from(store, source_of_held)
    receiving, slow = [await api.new_file(boxes.init()) for _ in range(2)]
    run_id = await api.start({"a": {"type": "review"}}, in_a_run)
    for each in (held, held_render):
        (await hold(api, each)).ok()
    move_clock(DAY_MINUTES - 60)
    assert await retention.expire_files(store.database, Retention(DAY_MS)) == 0
    young_render, _ = await made_from(store, old), await ready_file(api)
    await api.put_fragments(slow, boxes.seconds(1))
    await api.seal(slow, 1)
    await api.settled(slow)

    move_clock(DAY_MINUTES + 60)
    assert await retention.expire_files(store.database, Retention(DAY_MS)) == 1
    assert await deleted(api) == {old, young_render}
    assert (await row_of(store, audit_entries, file_id=old)).actor == "retention"
    (await api.post(f"/pipeline-runs/{run_id}/cancel")).ok()
    await release(api, held_render)
    await retention.expire_files(store.database, Retention(DAY_MS))
    assert await deleted(api) == {old, young_render, in_a_run, source_of_held, held_render}
    assert (await api.file(receiving))["status"] == "receiving"


class TestWithTheSetting:
    @pytest.fixture
    def settings(self, settings):
        return settings.model_copy(update={"retention_days": 0.000_001})

    async def test_the_scheduler_deletes_and_purges_by_itself(self, api, store):
        async def is_gone():
            return not [blob async for _, listed in store.blobs.by_file() for blob in listed]

        file_id = await api.synthetic(1)
        await until(is_gone)
        assert await deleted(api) == {file_id}

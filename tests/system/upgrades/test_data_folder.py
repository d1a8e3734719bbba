"""Today's code opens what another version left, shows the same, and finishes all its work."""

import pytest

from tests.support import ways
from tests.support.api import MAIN_STEPS, until
from tests.support.media import split
from tests.support.service import serving
from tests.system.upgrades.fill import OPEN_FRAGMENTS, fill, media, open_bytes, served, views
from tests.system.upgrades.releases import RELEASED_COMMITS

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(400)]


def as_before(now, before):
    """Without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {name: as_before(now[name], before[name]) for name in before if name in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(as_before, now, before))
    return now


@pytest.mark.parametrize("commit", [pytest.param(None, id="working tree"), *RELEASED_COMMITS])
async def test_a_filled_folder_opens_and_its_work_ends(environment, code_of, tmp_path, commit):
    record = await fill(tmp_path, code_of(commit))
    states = {run["status"] for run in record["views"]["pipeline-runs"]}
    assert states == {"pending", "running", "succeeded", "failed", "filtered", "cancelled"}

    async with served(tmp_path, record, roles="api") as api:
        assert as_before(await views(api), record["views"]) == record["views"]

    async with (
        serving(lambda _: {}, record["ports"]["model"]) as model,
        serving(lambda _: 204, record["ports"]["receiver"]) as receiver,
        served(tmp_path, record) as api,
    ):
        await finish_uploads(api.using(record["keys"]["device"]), record["open"])
        await finish_runs(api, record)
        await check_results(api, record)
        await check_calls(api, record, model, receiver)


async def finish_uploads(api, files):
    again = await api.post("/files/fragmented", {"filename": "a"}, {"Idempotency-Key": "once"})
    assert again.ok(200)["id"] == files["fragments"]
    fragments, at = split(media())[1], open_bytes()
    # Not the last, which was held.
    await api.put_fragments(files["fragments"], fragments[OPEN_FRAGMENTS:-1], OPEN_FRAGMENTS)
    await api.seal(files["fragments"], len(fragments))
    assert (await ways.tus_patch(api, files["tus"], at, media()[at:])).status == 204
    (await ways.whole_chunk(api, files["whole"], at, media()[at:], len(media()))).ok(201)
    assert (await ways.push(api, "cab", media()[at:])).ok()["file_id"] == files["live"]


async def finish_runs(api, record):
    for name in ("failed", "cancelled"):
        (await api.post(f"/pipeline-runs/{record['runs'][name]}/retry")).ok()
    callback_url = record["requests"]["called_back"]["callback"]["url"]
    (await api.using(None).post(callback_url, {"status": "succeeded"})).ok()

    async def have_all_ended():
        for review in await api.every("/pipeline-reviews", status="pending"):
            (await api.post(f"/pipeline-reviews/{review['id']}/approve", {})).ok()
        batch = await api.read(f"/pipeline-batches/{record['batch_id']}")
        runs = await api.every("/pipeline-runs")
        return batch["status"] == "completed" and all(run["completed_at"] for run in runs)

    await until(have_all_ended, 120)


async def check_results(api, record):
    endings = {run["id"]: run["status"] for run in await api.every("/pipeline-runs")}
    expected = {run["id"]: "succeeded" for run in record["views"]["pipeline-runs"]}
    assert endings == expected | {record["runs"]["filtered"]: "filtered"}

    versions = f"/pipelines/{record['pipeline_id']}/versions"
    (await api.post(versions, {"definition": {"steps": MAIN_STEPS}})).ok(200)  # by its digest
    run_ids = [record["runs"][f"open {way}"] for way in record["open"]]
    run_ids += [await api.start(MAIN_STEPS, file_id) for file_id in record["sealed"].values()]
    for run_id in run_ids:
        await api.succeeded(run_id)
        await api.has_each_window_once(run_id, {"frames": 3, "scenes": 3})
        assert [cut["start_ms"] for cut in await api.cuts(run_id, "scenes")] == [2500]
    for file_id in record["open"].values():
        assert await api.content(file_id) == media()


async def check_calls(api, record, model, receiver):
    """They are signed with the secrets of before, and the URLs of before still open."""
    earlier = record["requests"]["in_flight"]
    requests = [each.verified(record["secrets"]["model"]) for each in model.heard]
    keys = {each["idempotency_key"] for each in requests if each["step_key"] == "in_flight"}
    assert keys == {earlier["idempotency_key"]}
    assert await api.using(None).download(earlier["media"]["source_url"])

    succeeded = {run["id"] for run in await api.every("/pipeline-runs", status="succeeded")}

    async def has_heard_of_all():
        events = [each.verified(record["secrets"]["receiver"]) for each in receiver.heard]
        return {event["data"]["run_id"] for event in events} == succeeded

    await until(has_heard_of_all, 120)

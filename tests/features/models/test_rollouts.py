import json

import pytest

from store.runs import batches
from tests.features.clips.support import at
from tests.features.models.support import recorded, run_of
from tests.support.processes import fragline

pytestmark = [pytest.mark.heavy, pytest.mark.on_cluster_too]

PROBE = {"type": "probe"}


@pytest.fixture
async def triage(client):
    """Version 1 is promoted, and there are two more."""
    made = await client.create_pipeline("triage", {"steps": {"v1": PROBE}})
    for key in ("v2", "v3"):
        await client.create_pipeline_version(made["id"], {"steps": {key: PROBE}}, promote=False)
    return made["id"]


async def test_some_vehicles_get_a_version_and_the_rest_stay(api, client, triage):
    file_ids = [await recorded(api, stream=name) for name in ("north-1", "north-2", "south", None)]

    async def versions_after(version, stream):
        await client.promote_pipeline_version(triage, version, stream=stream)
        runs = [await api.run(await run_of(api, triage, each)) for each in file_ids]
        return [run["pipeline_version"] for run in runs]

    assert await versions_after(2, "north-*") == [2, 2, 1, 1]
    assert await versions_after(1, "north-2") == [2, 1, 1, 1]
    assert await versions_after(1, "north-*") == [1, 1, 1, 1]
    assert (await client.get_pipeline(triage))["rollouts"] == []
    assert await versions_after(2, "*") == [2, 2, 2, 1]
    assert await versions_after(3, None) == [3, 3, 3, 3]


async def test_a_batch_finds_its_footage_however_much_there_is(api, client, triage, monkeypatch):
    monkeypatch.setattr(batches, "LISTED_AT_ONCE", 2)
    monkeypatch.setattr(batches, "_STREAMS_AT_ONCE", 2)
    made = {
        (stream, start_s, camera): await recorded(api, start_s, stream=stream, camera=camera)
        for stream in ("north-1", "north-2", "north-3", "south", None)
        for start_s, camera in ((10, "front"), (10, "rear"), (0, "front"), (20, "front"))
    }
    await client.delete_file(made.pop(("north-2", 10, "rear")))
    for asked, fits in [
        (
            {"stream": "north-*", "from_": at(4), "to": at(20)},
            lambda n, s, _: "north" in str(n) and s == 10,
        ),
        ({"from_": at(2)}, lambda *_: True),
        ({"stream": "*", "camera": "rear"}, lambda name, _, camera: name and camera == "rear"),
        ({"stream": "west"}, lambda *_: False),
    ]:
        batch = await client.create_pipeline_batch(triage, version=2, max_in_flight=3, **asked)
        batch = await client.wait_for_pipeline_batch(batch["id"])
        runs = await api.every("/pipeline-runs", batch_id=batch["id"])
        assert sorted(run["file_id"] for run in runs) == sorted(made[k] for k in made if fits(*k))
        assert (batch["listing"], batch["succeeded_count"]) == (False, len(runs))


@pytest.mark.parametrize(
    "body", [{}, {"stream": "a", "runs": [{"file_id": "0" * 8 + "-0000" * 3 + "-" + "0" * 12}]}]
)
async def test_a_batch_names_its_files_in_one_way(api, triage, body):
    reply = await api.post("/pipeline-batches", {"pipeline_id": triage, **body})
    assert [path for path, _ in reply.issues] == ["runs"]


async def test_the_commands(api, triage):
    env = {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key}
    await recorded(api, stream="north-1")
    some = ("triage", "--version", "2", "--stream", "north-*")
    assert "north-*: 2" in (await fragline("pipelines", "promote", *some, env=env)).out
    span = ("--from", at(0), "--to", at(60), "--watch", "--json")
    batch = json.loads((await fragline("batches", "create", *some, *span, env=env)).out)
    assert (batch["pipeline_version"], batch["succeeded_count"]) == (2, 1)

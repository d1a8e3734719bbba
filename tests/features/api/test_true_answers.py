"""Questions that must not be answered with a quiet "nothing", and input that must not pass."""

import pytest

from store.access.audit import SYSTEM_ACTORS
from store.files import listing
from tests.support import boxes
from tests.support.api import segment
from tests.support.media import clip
from tests.support.ways import by_live, by_tus

PROBE, JOIN = {"a": {"type": "probe"}}, {"a": {"type": "join"}}
RECORDING = boxes.init() + boxes.muxed(0)


async def new_file(api, **facts):
    return (await api.post("/files/fragmented", {"filename": "a"} | facts)).ok(201)["id"]


async def ids_of(api, path, **query):
    return [each["id"] for each in await api.every(path, **query)]


async def test_a_deleted_files_results_are_refused_and_its_runs_are_marked(api):
    file_id = await api.upload(clip(2, audio=False))
    run = await api.succeeded(await api.start({"frames": segment("sample_frames")}, file_id))
    assert run["file_deleted"] is False
    (await api.post(f"/files/{file_id}/delete")).ok()
    for path in (
        *(f"/pipeline-runs/{run['id']}/{part}/frames" for part in ("outputs", "windows", "frames")),
        f"/files/{file_id}/pipeline-metadata",
        f"/files/{file_id}/pipeline-metadata/frames",
    ):
        assert (await api.get(path)).refusal == (409, "file_deleted"), path
    shown = [await api.run(run["id"]), *await api.every("/pipeline-runs")]
    assert [each["file_deleted"] for each in shown] == [True, True]
    assert await ids_of(api, "/files") == [file_id]
    assert await ids_of(api, "/files", include_deleted="false") == []


async def test_runs_and_batches_that_name_no_version_use_the_promoted_one(api):
    pipeline_id, file_id = await api.new_pipeline(PROBE), await api.synthetic(1)
    path = f"/pipelines/{pipeline_id}"

    async def used():
        run = {"pipeline_id": pipeline_id, "file_id": file_id}
        batch = {"pipeline_id": pipeline_id, "runs": [{"file_id": file_id}]}
        made = [await api.post("/pipeline-runs", run), await api.post("/pipeline-batches", batch)]
        shown = (await api.read(path))["promoted_version"]["version"]
        return {shown, *(each.ok(201)["pipeline_version"] for each in made)}

    (await api.post(f"{path}/versions", {"definition": {"steps": JOIN}})).ok(201)
    assert await used() == {2}
    first = (await api.post(f"{path}/versions", {"definition": {"steps": PROBE}})).ok(200)
    assert await used() == {2}
    pipeline = (await api.post(f"{path}/promote", {"version": 1})).ok()
    assert (pipeline["promoted_version"], pipeline["latest_version"]["version"]) == (first, 2)
    assert await used() == {1}
    (await api.post(f"{path}/versions", {"definition": {"steps": {"b": JOIN["a"]}}})).ok(201)
    assert await used() == {3}

    unknown = await api.post(f"{path}/promote", {"version": 4})
    assert unknown.refusal == (404, "pipeline_version_not_found")
    (await api.post(f"{path}/archive")).ok()
    assert (await api.post(f"{path}/promote", {"version": 1})).refusal == (409, "pipeline_archived")


async def test_a_stream_shows_its_newest_file_by_any_way_in(api):
    async def shown():
        status = await api.read("/ingest/van")
        return status["file_id"], status["run_id"], status["connected"]

    assert (await api.get("/ingest/van")).refusal == (404, "stream_not_found")
    synced = await by_tus(api, RECORDING, stream="van")
    run_id = await api.start(JOIN, synced)
    assert await shown() == (synced, run_id, False)
    pushed = await by_live(api, RECORDING, stream="van")
    assert await shown() == (pushed, None, False)
    later = await by_tus(api, RECORDING, stream="van")
    assert await shown() == (later, None, False)
    (await api.post(f"/files/{later}/delete")).ok()
    assert await shown() == (pushed, None, False)


async def test_a_stream_filter_takes_the_patterns_that_keys_take(api, monkeypatch):
    monkeypatch.setattr(listing, "_STREAMS_PER_READ", 2)
    names = ["truck-1", "van-1", "truck-22", "Truck-3", "truck-4", "truck-1", "a[1]", "a1", "a_%"]
    made = [(name, await new_file(api, stream=name)) for name in names]
    await new_file(api)
    for pattern, found in {
        "truck-*": {"truck-1", "truck-22", "truck-4"},
        "truck-?": {"truck-1", "truck-4"},
        "truck-[!1]*": {"truck-22", "truck-4"},
        "truck-1": {"truck-1"},
        "a[1]": {"a[1]", "a1"},
        "a_*": {"a_%"},
        "bus-*": set(),
    }.items():
        newest_first = [file_id for name, file_id in reversed(made) if name in found]
        for limit in (1, 2, 50):
            assert await ids_of(api, "/files", stream=pattern, limit=limit) == newest_first, pattern


async def test_a_time_span_that_ends_before_it_starts_is_refused(api):
    early, late = "2026-03-01T14:00:00Z", "2026-03-01T15:00:00Z"
    for path, start, end in (
        ("/files", "recorded_from", "recorded_to"),
        ("/audit", "since", "until"),
    ):
        assert (await api.get(path, **{start: late, end: early})).issues == [(end, "out_of_range")]
        await api.read(path, **{start: late, end: late})


async def test_a_blank_name_is_refused(api):
    for path, field, rest in (
        ("/pipelines", "name", {"definition": {"steps": PROBE}}),
        ("/keys", "name", {}),
        ("/files/fragmented", "stream", {"filename": "a"}),
    ):
        assert (await api.post(path, rest | {field: "  "})).issues == [(field, "invalid_value")]


@pytest.mark.parametrize("name", [*SYSTEM_ACTORS, " Retention"])
@pytest.mark.embedded_only
async def test_no_key_passes_for_fragline_itself(api, name):
    assert (await api.post("/keys", {"name": name})).issues == [("name", "not_allowed")]


async def test_a_key_names_only_pipelines_that_exist(api):
    known = await api.new_pipeline(PROBE)
    reply = await api.post("/keys", {"scope": "ingest", "pipelines": [known, "triagee"]})
    assert reply.issues == [("pipelines.1", "invalid_value")]


async def test_the_audit_log_is_searched_by_name_and_shows_a_copy_under_its_source(api):
    file_id = await by_tus(api, clip(1, audio=False), filename="Crash_100%.mp4")
    await api.content(other_id := await by_tus(api, RECORDING, filename="CrashX100.mp4"))
    zone = {"x": 0, "y": 0, "w": 0.5, "h": 0.5}
    render = {"type": "redact_render", "with": {"kinds": ["face"], "zones": [zone]}}
    await api.succeeded(await api.start({"copy": render}, file_id))
    (copy_id,) = await ids_of(api, "/files", source_file_id=file_id)
    await api.content(copy_id)
    for query in ({"file_id": file_id}, {"filename": "crash_100%"}, {"filename": "100%.MP4"}):
        (entry,) = await api.every("/audit", **query)
        assert (entry["file_id"], entry["source_file_id"]) == (copy_id, file_id)
        assert entry["filename"] == "Crash_100%-redacted.mp4"
    assert [each["file_id"] for each in await api.every("/audit", filename="hx1")] == [other_id]

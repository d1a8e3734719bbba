"""No render is made from input that may have missed something, and none is left half made."""

import asyncio

import pytest

from ingest.fragments.receiver import Receiver
from ingest.idle import seal_idle
from stepruntime.worker.bodies import FragmentWriter
from tests.features.redaction.support import (
    REVIEWED,
    box,
    decide,
    metadata_of,
    pictures,
    redact,
    rendered,
    saved_render,
    span,
)
from tests.support.api import segment, statuses, until
from tests.support.media import by_track, clip
from tests.support.service import calling, note

WHOLE = (0, 0, 1, 1)
SHARE = {"type": "publish", "needs": ["render"], "with": {"source": "redacted"}}


@pytest.fixture
async def file_id(api):
    return await api.upload(clip())


async def renders_of(api, file_id):
    return await api.every("/files", source_file_id=file_id)


async def test_a_render_is_a_file_of_its_own_that_goes_with_its_source(
    api, file_id, store, tmp_path
):
    run_id = await api.start(REVIEWED | {"render": redact("check"), "share": SHARE}, file_id)
    await decide(
        api, run_id, annotations=[box(0, 100, (0, *WHOLE)), span(0, 9), span(0, 9, "other")]
    )
    metadata = (await saved_render(api, run_id, tmp_path)).metadata
    (file,) = await renders_of(api, file_id)
    assert file["id"] == metadata["render_id"] == metadata["output_file_id"]
    assert file["source"] == {"file_id": file_id, "run_id": run_id, "step_key": "render"}
    assert (file["status"], file["filename"]) == ("ready", "clip-redacted.mp4")
    counts = [metadata[name] for name in ("status", "blurred_count", "muted_count", "unchecked_ms")]
    assert counts == ["complete", 1, 1, 0]
    shared = await metadata_of(api, run_id, "share")
    assert (shared["source_url"], shared["dash_url"]) == (metadata["output_url"], None)
    assert (await api.download(shared["hls_url"])).startswith(b"#EXTM3U")
    assert (await api.put_fragment(file["id"], 99, b"")).status == 409

    again = (await rendered(api, file["id"], tmp_path, [span(0, 9)])).metadata
    (await api.post(f"/files/{file_id}/delete")).ok()
    for each in (metadata, again):
        assert (await api.file(each["render_id"]))["status"] == "deleted"
        assert (await api.get(each["output_url"])).refusal == (404, "media_not_found")
    assert [listed async for _, listed in store.blobs.by_file() if listed] == []


async def test_with_nothing_to_hide_publish_still_serves_a_file_of_its_own(api, file_id):
    original = {"type": "publish", "with": {"formats": ["dash"]}}
    run_id = await api.start({"render": redact(), "share": SHARE, "original": original}, file_id)
    await api.succeeded(run_id)
    metadata = await metadata_of(api, run_id, "render")
    assert (metadata["status"], metadata["output_url"]) == ("skipped", None)
    assert metadata["unchecked_ms"] == (await api.file(file_id))["duration_ms"]
    (copy,) = await renders_of(api, file_id)
    assert copy["source"]["step_key"] == "share"
    assert f"/files/{copy['id']}/" in (await metadata_of(api, run_id, "share"))["hls_url"]
    shown = await metadata_of(api, run_id, "original")
    assert (await api.download(shown["source_url"]), shown["hls_url"]) == (clip(), None)
    assert b"<MPD" in await api.download(shown["dash_url"])


async def test_a_reviews_corrections_replace_what_the_model_found(api, endpoint, file_id, tmp_path):
    found = [box(0, 1000, (0, *WHOLE), kind="face"), span(0, 9, "name"), span(0, 9, "plate")]
    model = await endpoint(lambda _: {"annotations": found})
    steps = {
        "model": calling(model.id),
        "check": {"type": "review", "needs": ["model"]},
        "render": redact("check", kinds=["face", "name", "plate"]),
    }
    run_id = await api.start(steps, file_id)
    moved = box(3000, 3200, (3000, *WHOLE), kind="face")
    await decide(api, run_id, annotations=[moved], reviewed_kinds=["name"])
    render = await saved_render(api, run_id, tmp_path)
    assert (render.metadata["blurred_count"], render.metadata["muted_count"]) == (1, 1)
    shown = zip(*pictures(render.path), strict=True)
    # The video starts 64 ms after the sound, so three pictures are on screen within the span.
    assert [time_ms for time_ms, picture in shown if picture.max() < 200] == [2964, 3064, 3164]


@pytest.mark.parametrize("verb", ["approve", "reject"])
async def test_no_join_takes_a_render_past_a_review(api, file_id, verb):
    never = {"path": "probe.metadata.width", "op": "eq", "value": 0}
    steps = REVIEWED | {
        "probe": {"type": "probe"},
        "no": {"type": "filter", "needs": ["probe"], "when": never},
        "cut_off": {"type": "probe", "needs": ["no", "check"]},
        "any": {"type": "join", "needs": ["cut_off", "probe"]},
        "render": redact("any"),
        "either": {"type": "join", "needs": ["render", "probe"]},
        "share": SHARE | {"needs": ["either"]},
    }
    run_id = await api.start(steps, file_id)

    async def has_joined():
        return (found := statuses(await api.run(run_id)))["any"] == "succeeded" and found

    assert (await until(has_joined))["render"] == "pending"
    await decide(api, run_id, verb)
    found, ending = statuses(await api.ended(run_id)), {"approve": "succeeded"}.get(verb, "skipped")
    assert (found["render"], found["share"]) == (ending, ending)


async def test_a_failed_window_upstream_fails_the_render(api, endpoint, file_id):
    model = await endpoint(lambda heard: 400 if heard.index == 1 else {})
    steps = {
        "model": calling(model.id, 2000, on_window_error="continue"),
        "render": redact("model"),
    }
    error = (await api.ended(await api.start(steps, file_id)))["error"]
    assert (error["step_key"], error["code"]) == ("render", "input_incomplete")
    assert "'model' at 2064 ms" in error["message"]


@pytest.mark.parametrize(
    ("kinds", "last_step", "code"),
    [
        (["secret"], redact("model"), "input_incomplete"),
        ([], redact("model"), "input_incomplete"),
        (["weather"], redact("model"), None),
        (["speech.word"], {"type": "detect_pii", "needs": ["model"]}, "input_truncated"),
        (["weather"], {"type": "detect_pii"}, "input_missing"),
    ],
)
async def test_a_truncated_output_stops_what_depends_on_it(api, endpoint, kinds, last_step, code):
    notes = [note(kind, 0, text="hello") for kind in kinds]
    model = await endpoint(lambda _: {"metadata": {"truncated": True}, "annotations": notes})
    steps = {"model": calling(model.id), "last": last_step}
    run = await api.ended(await api.start(steps, await api.synthetic(2)))
    assert (run["error"] or {}).get("code") == code


async def test_a_misspelt_kind_fails_the_render(api):
    steps = {
        "text": {"type": "transcribe"},
        "pii": {"type": "detect_pii", "needs": ["text"]},
        "render": redact("pii", kinds=["pii"]),
    }
    error = (await api.ended(await api.start(steps, await api.upload(clip(1, audio=False)))))[
        "error"
    ]
    assert (error["code"], "Add 'pii.spoken'" in error["message"]) == ("input_missing", True)


async def test_a_number_that_was_clipped_at_a_seam_reaches_past_it(api, endpoint):
    said = [
        [note("speech.word", 200, 1000, text="4155550132")],
        [note("speech.word", 1100, 1900, text="bye")],
    ]
    model = await endpoint(lambda heard: {"annotations": said[heard.index]})
    steps = {"model": calling(model.id, 1000), "pii": {"type": "detect_pii", "needs": ["model"]}}
    run_id = await api.start(steps, await api.synthetic(2))
    await api.succeeded(run_id)
    assert [(f["start_ms"], f["end_ms"]) for f in await api.cuts(run_id, "pii")] == [(200, 1800)]


async def test_a_number_that_a_service_transcribed_is_found_across_windows(api, endpoint):
    said = ["call", "415", "555", "0132", "now", "Zoë's"]
    model = await endpoint(
        lambda heard: {
            "annotations": [
                note(
                    "speech.word",
                    heard.index * 1000 + 100,
                    heard.index * 1000 + 900,
                    text=said[heard.index],
                )
            ]
        }
    )
    pii = {"type": "detect_pii", "needs": ["model"], "with": {"terms": ["zoe"]}}
    run_id = await api.start({"model": calling(model.id, 1000), "pii": pii}, await api.synthetic(6))
    await api.succeeded(run_id)
    found = [(f["label"], f["start_ms"], f["end_ms"]) for f in await api.cuts(run_id, "pii")]
    assert found == [("phone", 1100, 3900), ("term", 5100, 5900)]


async def test_spans_that_a_filter_kept_from_a_detector_are_counted(api, endpoint):
    model = await endpoint(lambda _: {})
    has_cut = {"path": "cuts.annotations", "op": "non_empty"}
    steps = {
        "cuts": segment("detect_scenes"),
        "gate": segment("filter", needs=["cuts"], when=has_cut),
        "model": calling(model.id, 2000, needs=["gate"]),
        "render": redact("model"),
    }
    run = await api.succeeded(
        await api.start(steps, await api.upload(clip(audio=False, cuts=(25,))))
    )
    assert (await metadata_of(api, run["id"], "render"))["unchecked_ms"] == 4000


async def test_pictures_that_came_after_their_window_was_read_are_left_out(api, endpoint, tmp_path):
    init, video, audio = by_track(40)
    model, file_id = await endpoint(lambda _: {}), await api.new_file(init)
    zone = {"x": 0, "y": 0.9, "w": 0.1, "h": 0.1}
    steps = {"model": calling(model.id, 10_000), "render": redact("model", zones=[zone])}
    run_id = await api.start(steps, file_id)
    await api.put_fragments(file_id, [video[0] + audio[0] + video[1] + b"".join(audio[1:])])
    await api.some_outputs(run_id, "model", 1)
    await api.put_fragments(file_id, [video[2]], first=1)
    await api.seal(file_id, 2)
    assert len(pictures((await saved_render(api, run_id, tmp_path)).path)[0]) == 20
    later = await api.start(steps, file_id)
    assert len(pictures((await saved_render(api, later, tmp_path)).path)[0]) == 30


@pytest.fixture
def half_made(api, file_id, monkeypatch):
    """Starts a run whose render stops after its first fragment."""
    keep, is_halfway = FragmentWriter.keep, asyncio.Event()

    async def keep_one(self, data):
        await keep(self, data)
        if data[4:8] == b"moof" and not is_halfway.is_set():
            is_halfway.set()
            await asyncio.Event().wait()

    async def start():
        monkeypatch.setattr(FragmentWriter, "keep", keep_one)
        run_id = await api.start({"render": redact(zones=[dict.fromkeys("xywh", 0.1)])}, file_id)
        await is_halfway.wait()
        (file,) = await renders_of(api, file_id)
        assert (file["status"], file["fragment_count"]) == ("processing", 1)
        return run_id, file["id"]

    return start


async def test_a_cancel_removes_half_a_render_and_a_retry_makes_a_whole_one(
    api, half_made, tmp_path
):
    run_id, half_id = await half_made()
    on_the_half = await api.start({"probe": {"type": "probe"}}, half_id)
    (await api.post(f"/pipeline-runs/{run_id}/cancel")).ok()
    assert (await api.ended(on_the_half))["status"] == "cancelled"
    assert (await api.file(half_id))["status"] == "deleted"
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    assert len(pictures((await saved_render(api, run_id, tmp_path)).path)[0]) == 60


async def test_half_a_render_whose_worker_is_gone_is_never_sealed(api, half_made, store):
    _, half_id = await half_made()
    await seal_idle(store.database, Receiver(store, None), idle_ms=0, reconnect_ms=0)
    assert (await api.file(half_id))["status"] == "deleted"

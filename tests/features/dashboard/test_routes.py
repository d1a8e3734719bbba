"""What the server gives the dashboard, without a browser."""

from itertools import pairwise

from tests.features.dashboard.support import pending_review
from tests.support.api import segment
from tests.support.media import clip
from tests.support.service import calling, note


async def test_its_files_need_no_key_and_are_all_that_can_be_read(api):
    anyone = api.using(None)
    page = await anyone.get(f"{api.url}/")
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy
    script = await anyone.get(f"{api.url}/dashboard/main.js")
    assert script.headers["Content-Type"] == "text/javascript; charset=utf-8"
    for other, status in ((script, 304), (page, 200)):
        known = {"If-None-Match": other.headers["ETag"]}
        assert (await anyone.get(f"{api.url}/dashboard/main.js", known)).status == status
    for path in ("core", "..%2Fsettings.py", "%2E%2E%2Froutes%2Fdashboard.py"):
        assert (await anyone.get(f"{api.url}/dashboard/{path}")).status == 404


async def test_a_timeline_groups_windows_and_hides_no_failure(api, endpoint):
    def answer(heard):
        at_ms = heard["window"]["start_ms"]
        found = [note("car", at_ms), note("speech.word", at_ms)] if heard.index % 5 == 0 else []
        return 400 if heard.index == 7 else {"annotations": found}

    step = calling((await endpoint(answer)).id, 1000, on_window_error="continue")
    run = await api.succeeded(await api.start({"model": step}, await api.synthetic(12)))
    path = f"/pipeline-runs/{run['id']}"

    async def stretches(**query):
        progress = (await api.read(f"{path}/timeline", **query))["steps"]["model"]
        assert [each["window"]["index"] for each in progress["failures"]] == [7]
        return [(s["start_ms"], s["window_count"], s["status"]) for s in progress["stretches"]]

    done, failed = "succeeded", "failed"
    assert await stretches(count=3) == [(0, 4, done), (4000, 4, failed), (8000, 4, done)]
    assert await stretches(start_ms=6500, end_ms=8000) == [(6000, 1, done), (7000, 1, failed)]
    assert (await api.get(f"{path}/timeline", count=201)).status == 422
    query = {"start_ms": 1000, "except_kind": "speech.word", "limit": 1}
    found = await api.every(f"{path}/annotations/model", **query)
    assert [each["annotations"] for each in found] == [[note("car", 5000)], [note("car", 10_000)]]


async def test_a_filmstrip_and_the_times_of_pictures(api):
    file_id = await api.upload(clip(audio=False))
    filmstrip = f"/files/{file_id}/filmstrip"
    assert await api.read(filmstrip) == {"frames": []}
    await api.succeeded(await api.start({"frames": segment("sample_frames")}, file_id))
    for query, times_ms in (
        ({"count": 3}, [0, 2000, 4000]),
        ({"start_ms": 2500, "end_ms": 4500}, [2000, 3000, 4000]),
    ):
        assert [f["t_ms"] for f in (await api.read(filmstrip, **query))["frames"]] == times_ms
    pictures = await api.read(f"/files/{file_id}/frame-times", start_ms=950, end_ms=1300)
    assert pictures == {"times_ms": [1000, 1100, 1200]}


async def test_a_later_review_is_of_what_the_earlier_one_left(api, endpoint):
    model = await endpoint(lambda _: {"annotations": [note("car", 1), note("face", 2)]})
    steps = {"model": calling(model.id)}
    for need, key in pairwise(("model", "first", "second")):
        steps[key] = {"type": "review", "needs": [need]}
    run_id = await api.start(steps, await api.synthetic(1))
    first_id, patch = await pending_review(api, run_id), {"annotations": [note("face", 3)]}
    (await api.post(f"/pipeline-reviews/{first_id}/approve", {"metadata_patch": patch})).ok()
    inputs = await api.read(f"/pipeline-reviews/{await pending_review(api, run_id)}/inputs")
    found = {name: output["annotations"] for name, output in inputs["metadata"].items()}
    assert found == {"model": [note("car", 1)], "first": [note("face", 3)]}


async def test_a_definition_is_checked_as_saving_would_and_is_not_saved(api):
    wrong = {"definition": {"steps": {"a": {"type": "probe", "needs": ["b"]}}}}
    checked = await api.post("/definitions/check", wrong)
    assert (
        checked.ok()["issues"]
        == (await api.post("/pipelines", wrong | {"name": "a"})).json["issues"]
    )
    right = {"definition": {"steps": {"a": {"type": "probe"}}}}
    assert (await api.post("/definitions/check", right)).ok() == {"issues": []}
    assert await api.every("/pipelines") == []

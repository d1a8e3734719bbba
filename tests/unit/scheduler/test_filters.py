import threading

import pytest

from store.runs.inputs import Inputs
from tests.support.api import segment, statuses
from tests.support.media import clip
from tests.support.service import calling, note, serving


def gate(need, **when):
    return {"type": "filter", "needs": [need], "when": when}


def some(namespace, **where):
    return gate(namespace, path=f"{namespace}.annotations", op="some", where=where)


async def test_a_count_is_of_all_windows_though_the_last_has_none(api):
    steps = {"scenes": segment("detect_scenes", 1000), "frames": segment("sample_frames", 1000)}
    steps["cut"] = gate("scenes", path="scenes.metadata.cut_count", op="gt", value=0)
    steps["six"] = gate("frames", path="frames.metadata.frame_count", op="eq", value=6)
    run_id = await api.start(steps, await api.upload(clip(audio=False, cuts=(15,))))
    await api.succeeded(run_id)
    assert (await api.outputs(run_id, "scenes"))[-1]["output"]["metadata"] == {"cut_count": 0}


# PostgreSQL's reads stay on the loop, and give way to other work after each page of outputs.
@pytest.mark.parametrize("box_count", [1, pytest.param(3000, marks=pytest.mark.embedded_only)])
async def test_some_finds_an_annotation_anywhere_and_large_inputs_leave_the_event_loop(
    api, monkeypatch, box_count
):
    def answer(request):
        at_ms, box = request["window"]["start_ms"], {"x": 0, "y": 0, "w": 0.5, "h": 0.5}
        cars = [note("car", at_ms, keyframes=[box | {"t_ms": at_ms}])] * box_count
        return {"annotations": cars + [note("person", at_ms, confidence=0.7)] * (at_ms == 2000)}

    def satisfy(*arguments):
        threads.add(threading.current_thread())
        return real_satisfy(*arguments)

    threads, real_satisfy = set(), Inputs.satisfy
    monkeypatch.setattr(Inputs, "satisfy", satisfy)
    is_person = {"path": "kind", "op": "eq", "value": "person"}
    async with serving(answer) as service:
        await api.register("/pipeline-endpoints", service)
        steps = {
            "f": calling(service.id, 1000),
            "person": some("f", **is_person),
            "sure": some("f", all=[is_person, {"path": "confidence", "op": "gt", "value": 0.8}]),
            "wide": some("f", path="keyframes", op="some", where={"path": "w", "op": "exists"}),
            "windows": some("f", **is_person) | segment("filter", 1000),
        }
        run = await api.ended(await api.start(steps, await api.synthetic(4)))
    assert [key for key, status in statuses(run).items() if status != "succeeded"] == ["sure"]
    passed = [each["status"] == "succeeded" for each in await api.windows(run["id"], "windows")]
    assert passed == [False, False, True, False]
    assert box_count == 1 or threading.main_thread() not in threads

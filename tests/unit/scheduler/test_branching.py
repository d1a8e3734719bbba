import pytest

from tests.support.api import segment, statuses
from tests.support.media import clip, split

HAS_CUT = {"path": "scenes.metadata.cut_count", "op": "gt", "value": 0}


def audio_is(value):
    when = {"path": "probe.metadata.has_audio", "op": "eq", "value": value}
    return {"type": "filter", "needs": ["probe"], "when": when}


async def window_statuses(api, run_id, key):
    return [each["status"] for each in await api.windows(run_id, key)]


async def test_a_filter_skips_all_behind_it_and_the_run_is_filtered(api):
    steps = {
        "probe": {"type": "probe"},
        "gate": audio_is(False),
        "frames": segment("sample_frames", needs=["gate"]),
        "last": {"type": "join", "needs": ["frames"]},
    }
    run = await api.ended(await api.start(steps, await api.upload(clip())))
    assert run["status"] == "filtered"
    assert statuses(run) == {"probe": "succeeded"} | dict.fromkeys([*steps][1:], "skipped")


async def test_a_join_goes_on_if_either_branch_did(api):
    steps = {
        "probe": {"type": "probe"},
        "loud": audio_is(True),
        "silent": audio_is(False),
        "either": {"type": "join", "needs": ["loud", "silent"]},
        "frames": segment("sample_frames", needs=["either"]),
    }
    run = await api.succeeded(await api.start(steps, await api.upload(clip())))
    assert statuses(run) == dict.fromkeys(steps, "succeeded") | {"silent": "skipped"}
    assert len(await api.frames(run["id"], "frames")) >= 6


async def test_a_segment_filter_gates_a_step_in_mid_upload(api):
    steps = {
        "scenes": segment("detect_scenes"),
        "gate": segment("filter", needs=["scenes"], when=HAS_CUT),
        "frames": segment("sample_frames", 1000, needs=["gate"]),
        "either": segment("join", needs=["gate", "scenes"]),
    }
    init, fragments = split(clip(8, audio=False, cuts=(25,)))
    file_id = await api.new_file(init)
    run_id = await api.start(steps, file_id)
    await api.put_fragments(file_id, fragments[:5])
    await api.some_outputs(run_id, "frames", 2)
    await api.put_fragments(file_id, fragments[5:], first=5)
    await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    assert await window_statuses(api, run_id, "gate") == ["skipped", "succeeded", *["skipped"] * 2]
    assert await window_statuses(api, run_id, "either") == ["succeeded"] * 4
    assert [t_ms for t_ms, _, _ in await api.frames(run_id, "frames")] == [2000, 3000]


@pytest.mark.parametrize("in_segments", [True, False])
@pytest.mark.parametrize(("cuts", "ending"), [((), "filtered"), ((45,), "succeeded")])
async def test_a_file_step_runs_if_any_window_passed(api, in_segments, cuts, ending):
    has_annotations = {"path": "scenes.annotations", "op": "non_empty"}
    gate = {"type": "filter", "needs": ["scenes"], "when": has_annotations}
    steps = {
        "scenes": segment("detect_scenes"),
        "gate": segment("filter") | gate if in_segments else gate,
        "probe": {"type": "probe", "needs": ["gate"]},
    }
    run = await api.ended(await api.start(steps, await api.upload(clip(8, cuts=cuts))))
    assert run["status"] == ending
    assert len(await api.outputs(run["id"], "probe")) == len(cuts)

"""The `telemetry` step, and the fixes that an endpoint gets."""

import pytest

from fragline.definitions.step_types import STEP_TYPES
from fragline.outputs import merge_outputs
from tests.features.telemetry.support import (
    created,
    cue,
    drive,
    driven,
    novatek_record,
    picture,
    rmc,
    stored,
    with_packets,
    with_track,
)
from tests.features.telemetry.test_formats import blackvue_box
from tests.support.api import segment
from tests.support.service import calling, serving
from tests.support.ways import tus_file, tus_patch

BRAKING = [60] * 9 + [42, 24, 6] + [6] * 8
BOTH = {"whole": {"type": "telemetry"}, "windows": segment("telemetry")}


async def outputs_of(api, run_id):
    await api.succeeded(run_id)
    (whole,) = await api.outputs(run_id, "whole")
    parts = (each["output"] for each in await api.outputs(run_id, "windows"))
    assert merge_outputs(parts, STEP_TYPES["telemetry"].metadata) == whole["output"]
    return whole["output"]


async def test_both_modes_find_the_same_braking_and_impact(api):
    forces = [f"gsensori,4,512,0,{1600 * (n == 120)},512" for n in range(200)]
    points = drive(BRAKING)
    cues = [cue(each + f";{rmc(points[n // 10])}" * (n % 10 == 0)) for n, each in enumerate(forces)]
    file = await stored(api, with_track(picture(20), cues, every_ms=100))
    output = await outputs_of(api, await api.start(BOTH, file["id"]))
    assert output["annotations"] == [
        {"kind": "harsh_brake", "start_ms": 8000, "end_ms": 11_000, "label": "0.51 g"},
        {"kind": "impact", "start_ms": 12_000, "end_ms": 12_000, "label": "3.12 g"},
    ]
    metres = pytest.approx(sum(BRAKING[1:]) / 3.6, abs=0.5)
    assert output["metadata"] == {
        "fix_count": 20,
        "max_speed_kph": 60,
        "distance_m": metres,
        "max_g": 3.12,
    }


async def test_only_the_windows_with_hard_braking_reach_a_model_in_mid_upload(api):
    data = with_packets(picture(40, suffix="ts"), map(novatek_record, drive(BRAKING + [6] * 20)))
    async with serving(lambda _: {}) as service:
        endpoint = await api.register("/pipeline-endpoints", service)
        braked = {
            "op": "some",
            "path": "drive.annotations",
            "where": {"path": "kind", "op": "eq", "value": "harsh_brake"},
        }
        steps = {
            "drive": segment("telemetry"),
            "hard": segment("filter", needs=["drive"], when=braked),
            "model": calling(endpoint.id, 2000, needs=["hard"]),
        }
        file_id, cut = await tus_file(api, len(data)), len(data) * 4 // 5
        run_id = await api.start(steps, file_id)
        await tus_patch(api, file_id, 0, data[:cut])
        await service.has_heard(2)
        await tus_patch(api, file_id, cut, data[cut:])
        await api.succeeded(run_id)
    heard = sorted(service.heard, key=lambda each: each.index)
    assert [each["window"]["start_ms"] for each in heard] == [8000, 10_000]
    speeds = [[round(fix["speed_kph"]) for fix in each["telemetry"]["fixes"]] for each in heard]
    assert speeds == [[60, 42], [24, 6]]


async def test_windows_wait_for_telemetry_that_comes_last(api):
    data = created(seconds=20, options="-movflags faststart")
    file_id = await tus_file(api, len(data) + len(blackvue_box()))
    run_id = await api.start(BOTH | {"cuts": segment("detect_scenes")}, file_id)
    await tus_patch(api, file_id, 0, data)
    await api.some_outputs(run_id, "cuts", 8)
    await tus_patch(api, file_id, len(data), blackvue_box())
    assert (await outputs_of(api, run_id))["metadata"]["fix_count"] == 4


async def test_a_camera_with_no_fixes_is_judged_by_its_vehicles(api):
    await stored(api, driven(BRAKING), stream="truck")
    cabin = await stored(api, picture(10), stream="truck", recorded_at="2026-03-01T13:03:05Z")
    output = await outputs_of(api, await api.start(BOTH, cabin["id"]))
    assert [(each["start_ms"], each["end_ms"]) for each in output["annotations"]] == [(3000, 6000)]
    assert output["metadata"]["fix_count"] == 10


async def test_a_file_with_none_has_an_empty_output(api):
    output = await outputs_of(api, await api.start(BOTH, (await stored(api, picture()))["id"]))
    nothing = {"fix_count": 0, "max_speed_kph": None, "distance_m": 0, "max_g": None}
    assert output == {"metadata": nothing, "annotations": []}

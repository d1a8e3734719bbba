import random

import pytest

from fragline.definitions.step_types import STEP_TYPES, TelemetryOptions
from fragline.outputs import merge_outputs
from store.telemetry.driving import LOOK_AHEAD_MS, LOOK_BACK_MS, judge, with_motion
from store.telemetry.readings import Acceleration, Fix

pytestmark = pytest.mark.embedded_only

LIMITS = TelemetryOptions().model_dump()


def driven(speeds_kph, courses=None):
    fixes, lat = [], 50.0
    for second, speed_kph in enumerate(speeds_kph):
        lat += (speed_kph or 0) / 3.6 / 111_195
        if speed_kph is not None:
            fixes.append(
                Fix(second * 1000, lat, 9.0, speed_kph, courses[second] if courses else 0, None)
            )
    return fixes


def events(fixes, forces=()):
    found = judge(fixes, forces, (0, 10**6), LIMITS)["annotations"]
    return [(each["kind"], each["start_ms"] // 1000, each["end_ms"] // 1000) for each in found]


@pytest.mark.parametrize(
    ("speeds_kph", "expected"),
    [
        ([60, 60, 45, 30, 30, 30], [("harsh_brake", 1, 3)]),
        ([60, 60, 50, 40, 30, 30], []),
        ([0, 0, 12, 24, 24, 24], [("harsh_acceleration", 1, 3)]),
        ([60, 60, 60, 0, 0, 0], [("harsh_brake", 2, 3)]),  # a crash
        ([60, 60, 60, 40, 20], [("harsh_brake", 2, 4)]),  # and the power goes
        ([129, 131, 133, 131, 129], [("speeding", 1, 3)]),
        ([60, 60, 60, 20, 60, 60, 60], []),  # one wild speed
        ([60, 60, 60, 300, 60, 60, 60], []),
        ([90, 90, 90, None, None, None, 10, 10, 10], []),  # a tunnel
        ([60, 60, None, None, None, 30, 60, 60, 60], []),  # and a poor first fix after it
    ],
)
def test_events_are_found_and_bad_fixes_make_none(speeds_kph, expected):
    assert events(driven(speeds_kph)) == expected


def test_a_turn_is_harsh_at_speed_and_over_north():
    courses = [340, 340, 10, 40, 40, 40]
    assert events(driven([50] * 6, courses)) == [("harsh_turn", 1, 3)]
    assert events(driven([10] * 6, courses)) == []


def test_a_wild_position_adds_no_distance_and_no_event_where_speeds_are_worked_out():
    fixes = [fix._replace(speed_kph=None, course_deg=None) for fix in driven([36] * 11)]
    fixes[5] = fixes[5]._replace(lat=50.01)
    output = judge(with_motion(fixes), [], (0, 11_000), LIMITS)
    assert (output["annotations"], output["metadata"]["distance_m"]) == ([], 100)


def test_an_impact_is_measured_from_rest_however_the_camera_is_mounted():
    forces = [Acceleration(t, 0.7, 0.7, 0) for t in range(0, 4000, 100)]
    assert events([], forces) == []
    forces[25], forces[27] = forces[25]._replace(z=2.5), forces[27]._replace(x=-1.5)
    assert events([], forces) == [("impact", 2, 2)]


@pytest.mark.parametrize("seed", range(40))
def test_any_windows_give_the_result_of_the_whole(seed):
    draw, speeds_kph = random.Random(seed), [120.0]
    for _ in range(90):
        speeds_kph += [
            max(0, speeds_kph[-1] + step) for step in [draw.choice((0, 2, 14, -14, -25))]
        ]
    rough = [draw.choice([speed] * 12 + [None, 250]) for speed in speeds_kph]
    fixes = driven(rough, [draw.choice((0, 0, 0, 30)) for _ in rough])
    fixes = [fix._replace(t_ms=fix.t_ms + draw.randrange(900)) for fix in fixes]
    forces = [Acceleration(t, 0, draw.choice([0] * 30 + [3]), 1) for t in range(0, 91_000, 100)]
    cuts = [0, *sorted(draw.sample(range(1, 92_000), 30)), 92_000]

    def window(start_ms, end_ms):
        seen = range(start_ms - LOOK_BACK_MS, end_ms + LOOK_AHEAD_MS)
        some = ([each for each in readings if each.t_ms in seen] for readings in (fixes, forces))
        return judge(*some, (start_ms, end_ms), LIMITS)

    merged = merge_outputs(map(window, cuts, cuts[1:]), STEP_TYPES["telemetry"].metadata)
    assert merged == judge(fixes, forces, (0, 92_000), LIMITS)
    assert merged["annotations"]

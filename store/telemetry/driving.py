"""How a vehicle was driven: speed, distance, g-forces and events. No I/O.

All that is said of a span follows from the readings within `LOOK_BACK_MS` before it and
`LOOK_AHEAD_MS` after it. An event belongs to the span in which it ends. So spans of any length give
the same result.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

from fragline.definitions.step_types import LONGEST_EVENT_MS
from fragline.outputs import Output
from fragline.spans import Span
from store.telemetry.geography import bearing_deg, distance_m, turn_deg
from store.telemetry.readings import KPH_PER_M_PER_S, M_PER_S2_PER_G, Acceleration, Fix

LONGEST_LEG_MS = 15_000  # between two fixes, for a distance or a speed to be worked out
LOOK_BACK_MS = 2 * LONGEST_LEG_MS
LOOK_AHEAD_MS = 5000

_STEP_MS = range(500, 2001)  # between two fixes, for a force to be worked out
_FASTEST_KPH, _NOISE_M = 400, 30
_SPIKE_G = 0.25  # one way and at once the other, which no vehicle does
_HARDEST_G = {"harsh_brake": 4.0, "harsh_acceleration": 1.2, "harsh_turn": 1.5}
_STANDING_KPH, _SLOWEST_TURN_KPH = 1, 15  # below which a position, and a course, only wander
_IMPACT_GAP_MS = 1000
_RESTING_SECONDS = 3


class _Peak(NamedTuple):
    start_ms: int
    end_ms: int
    value: float


def with_motion(fixes: Sequence[Fix]) -> list[Fix]:
    """Give fixes the speed and course that they lack, from the fix about a second before."""
    moved, behind = [], 0
    for fix in fixes:
        while behind + 1 < len(fixes) and fixes[behind + 1].t_ms <= fix.t_ms - 900:
            behind += 1
        before = fixes[behind]
        is_lacking = fix.speed_kph is None or fix.course_deg is None
        if (
            is_lacking
            and 900 <= fix.t_ms - before.t_ms <= LONGEST_LEG_MS
            and not _jumps(before, fix)
        ):
            metres = distance_m(before, fix)
            if fix.speed_kph is None:
                speed_kph = metres / _seconds(before, fix) * KPH_PER_M_PER_S
                fix = fix._replace(speed_kph=round(speed_kph, 2))
            if fix.course_deg is None and metres >= 2:
                fix = fix._replace(course_deg=round(bearing_deg(before, fix), 1) % 360)
        moved.append(fix)
    return moved


def judge(
    fixes: Sequence[Fix], forces: Sequence[Acceleration], span: Span, limits: Mapping[str, float]
) -> Output:
    """Return the `telemetry` step's output for a span. Readings are in order of time."""
    inside = range(*span)
    sound = list(
        _without_wild([next(same) for _, same in groupby(fixes, lambda f: f.t_ms // 1000)])
    )
    legs = [(a, b) for a, b in pairwise(sound) if b.t_ms in inside]
    speeds = [fix.speed_kph for fix in sound if fix.t_ms in inside and fix.speed_kph is not None]
    peaks = {kind: list(_forces_of(sound, kind)) for kind in _HARDEST_G}
    peaks["impact"] = list(_shocks(forces))
    felt = [peak.value for each in peaks.values() for peak in each if peak.end_ms in inside]
    events = [
        _annotation(kind, event, f"{event.value:.2f} g")
        for kind, each in peaks.items()
        for event in _events(each, limits[f"{kind}_g"], kind == "impact")
    ]
    events += _speeding(sound, limits["speeding_kph"])
    metadata = {
        "fix_count": sum(fix.t_ms in inside for fix in fixes),
        "max_speed_kph": max(speeds, default=None),
        "distance_m": sum(round(_travelled_m(*leg) * 100) for leg in legs) / 100,
        "max_g": round(max(0.0, *felt), 2) if felt else None,
    }
    own = (each for each in events if each["end_ms"] in inside)
    return {
        "metadata": metadata,
        "annotations": sorted(own, key=lambda a: (a["end_ms"], a["kind"])),
    }


def _seconds(a: Fix, b: Fix) -> float:
    # By their own times if they are far apart by them, as in a time-lapse.
    own_ms, media_ms = (b.at_ms or 0) - (a.at_ms or 0) if a.at_ms else 0, b.t_ms - a.t_ms
    return max(1, own_ms if own_ms > media_ms / 2 else media_ms) / 1000


def _jumps(a: Fix, b: Fix) -> bool:
    return distance_m(a, b) > _NOISE_M + _seconds(a, b) * _FASTEST_KPH / KPH_PER_M_PER_S


def _is_step(a: Fix, b: Fix) -> bool:
    return b.t_ms - a.t_ms < _STEP_MS.stop and round(_seconds(a, b) * 1000) in _STEP_MS


def _forward_g(a: Fix, b: Fix) -> float:
    if a.speed_kph is None or b.speed_kph is None:
        return 0.0
    return (b.speed_kph - a.speed_kph) / KPH_PER_M_PER_S / _seconds(a, b) / M_PER_S2_PER_G


def _sideways_g(a: Fix, b: Fix) -> float:
    speed_kph = min(a.speed_kph or 0, b.speed_kph or 0)
    if a.course_deg is None or b.course_deg is None or speed_kph < _SLOWEST_TURN_KPH:
        return 0.0
    per_s = math.radians(turn_deg(a.course_deg, b.course_deg)) / _seconds(a, b)
    return speed_kph / KPH_PER_M_PER_S * per_s / M_PER_S2_PER_G


def _without_wild(fixes: list[Fix]) -> Iterator[Fix]:
    """Leave out each fix that disagrees with those on both sides of it."""
    for number, fix in enumerate(fixes):
        steps = [
            (fixes[n], fixes[n + 1])
            for n in (number - 1, number)
            if 0 <= n < len(fixes) - 1 and _is_step(fixes[n], fixes[n + 1])
        ]
        if len(steps) == 2:
            pairs = ([force(*step) for step in steps] for force in (_forward_g, _sideways_g))
            is_spike = any(a * b < 0 and min(abs(a), abs(b)) > _SPIKE_G for a, b in pairs)
            is_wild = is_spike or all(_jumps(*step) for step in steps)
        else:  # at the edge of a gap, with one witness
            is_wild = any(_jumps(*step) or abs(_forward_g(*step)) > 2 for step in steps)
        if not is_wild:
            yield fix


def _travelled_m(a: Fix, b: Fix) -> float:
    is_standing = max(a.speed_kph or 0, b.speed_kph or 0) < _STANDING_KPH
    is_known = b.t_ms - a.t_ms <= LONGEST_LEG_MS and not _jumps(a, b)
    return distance_m(a, b) if is_known and not is_standing else 0.0


def _forces_of(fixes: list[Fix], kind: str) -> Iterator[_Peak]:
    """Yield that force for each step from one fix to the next."""

    def force_g(number: int) -> float | None:
        if not 0 <= number < len(fixes) - 1 or not _is_step(*fixes[number : number + 2]):
            return None
        a, b = fixes[number : number + 2]
        forward = _forward_g(a, b) * (-1 if kind == "harsh_brake" else 1)
        force = abs(_sideways_g(a, b)) if kind == "harsh_turn" else forward
        return force if force <= _HARDEST_G[kind] and not _jumps(a, b) else None

    forces = [force_g(number) for number in range(-1, len(fixes))]
    for number, force in enumerate(forces[1:-1]):
        beside = (forces[number], forces[number + 2])
        # The fixes at a gap are often off, so a step there needs the next to bear it out.
        is_borne_out = None not in beside or any((each or 0) > _SPIKE_G / 2 for each in beside)
        if force is not None and is_borne_out:
            yield _Peak(fixes[number].t_ms, fixes[number + 1].t_ms, force)


def _shocks(forces: Sequence[Acceleration]) -> Iterator[_Peak]:
    """Yield how far each reading is from what the sensor has lately shown, which is gravity."""
    by_second = defaultdict[int, list[Acceleration]](list)
    for force in forces:
        by_second[force.t_ms // 1000].append(force)
    for second, own in list(by_second.items()):
        lately = [each for n in range(_RESTING_SECONDS) for each in by_second[second - n]]
        resting = [median(each[axis] for each in lately) for axis in (1, 2, 3)]
        yield from (_Peak(each.t_ms, each.t_ms, math.dist(each[1:], resting)) for each in own)


def _events(peaks: list[_Peak], limit: float, is_sudden: bool) -> Iterator[_Peak]:
    """Join what is at the limit or over it. Only an event's last seconds are reported."""
    runs = list[list[_Peak]]()
    for peak in (each for each in peaks if each.value >= limit):
        if not runs or peak.start_ms - runs[-1][-1].end_ms > _IMPACT_GAP_MS * is_sudden:
            runs.append([])
        runs[-1].append(peak)
    for run in runs:
        last = [each for each in run if each.start_ms >= run[-1].end_ms - LONGEST_EVENT_MS]
        yield _Peak(last[0].start_ms, last[-1].end_ms, max(each.value for each in last))


def _speeding(fixes: list[Fix], limit_kph: float) -> Iterator[dict[str, Any]]:
    """Yield the steps over the limit, joined within the cells of a grid of time."""

    def cell_of(step: tuple[Fix, Fix]) -> int | None:
        is_over = min(fix.speed_kph or 0 for fix in step) > limit_kph
        is_known = step[1].t_ms - step[0].t_ms < _STEP_MS.stop
        return (step[1].t_ms - 1) // LONGEST_EVENT_MS if is_over and is_known else None

    for cell, same in groupby(pairwise(fixes), cell_of):
        if cell is not None:
            run = [fix for step in same for fix in step]
            fastest_kph, end_ms = max(fix.speed_kph or 0 for fix in run), run[-1].t_ms
            peak = _Peak(max(run[0].t_ms, end_ms - LONGEST_EVENT_MS), end_ms, fastest_kph)
            yield _annotation("speeding", peak, f"{fastest_kph:.0f} km/h")


def _annotation(kind: str, peak: _Peak, label: str) -> dict[str, Any]:
    return {"kind": kind, "start_ms": peak.start_ms, "end_ms": peak.end_ms, "label": label}

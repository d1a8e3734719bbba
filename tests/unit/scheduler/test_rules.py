"""The scheduler's rules, on drawn timelines. Each character is a second.

A step that is needed is drawn as its windows, between bars. A window's letter is its status. A task
is drawn below it: `=` is its core, and `-` its overlap.
"""

import pytest

from fragline.definitions import parse_definition
from scheduler.rules.endings import run_ending, step_ending
from scheduler.rules.readiness import (
    Earlier,
    Need,
    Verdict,
    is_barred,
    is_cut_off,
    judge,
    media_needed_ms,
)
from scheduler.rules.retries import retry_delay_ms
from store.states import WindowStatus

STATUSES = {"S": "succeeded", "F": "failed", "K": "skipped", "r": "running", "p": "pending"}
START, WAIT, SKIP = Verdict.START, Verdict.WAIT, Verdict.SKIP
RENDER = {"type": "redact_render", "with": {"kinds": ["face"]}}


def steps_of(**steps):
    return parse_definition({"steps": steps}).steps


def after_two(step_type):
    probe = {"type": "probe"}
    return steps_of(a=probe, b=probe, it={"type": step_type, "needs": ["a", "b"]})["it"]


def need(drawn, reach_s=0):
    """Each bar is the first second of a window. A single letter is a file step."""
    if len(drawn) == 1:
        return Need(STATUSES[drawn], None)
    windows, at_ms = [], 0
    for letters in drawn.split("|")[1:]:
        end_ms = at_ms + 1000 * (1 + len(letters))
        windows.append(WindowStatus(at_ms, end_ms, STATUSES[letters[0]]))
        at_ms = end_ms
    return Need("running", windows, 1000 * reach_s)


def verdict(picture, step_type="sample_frames", reach_s=0):
    *needs, task = picture.split()
    span = (1000 * (len(task) - len(task.lstrip("."))), 1000 * (task.rindex("=") + 1))
    seen = [need(each, reach_s) for each in needs]
    return judge(after_two(step_type), span, 1000 * task.index("="), seen)


def test_a_window_waits_for_exactly_the_windows_that_it_touches():
    drawn = """|rrr|SSS|rrr
               ....====...."""
    assert verdict(drawn) == START
    drawn = """|SSS|SSS|rrr
               ....=====..."""
    assert verdict(drawn) == WAIT
    drawn = """|ppp|SSS|SSS
               ...-====...."""
    assert verdict(drawn) == WAIT
    drawn = """|S|S|r|S|S|S
               ============"""
    assert verdict(drawn) == WAIT


def test_a_window_runs_if_any_window_on_its_core_succeeded():
    drawn = """|K|F|S|K|K|K
               ========...."""
    assert verdict(drawn) == START
    drawn = """|SSS|KKK|SSS
               ....====...."""
    assert verdict(drawn) == SKIP
    drawn = """|SSS|FFF|SSS
               ....====...."""
    assert verdict(drawn) == SKIP


def test_a_success_in_the_overlap_alone_starts_nothing():
    drawn = """|SSS|KKK|KKK
               ..--====...."""
    assert verdict(drawn) == SKIP


def test_a_later_window_that_reports_into_its_overlap_is_awaited_and_does_not_count():
    waiting = """|SSS|SSS|rrr
                 ....====...."""
    assert (verdict(waiting), verdict(waiting, reach_s=1)) == (START, WAIT)
    only_later = """|KKK|KKK|SSS
                    ....====...."""
    assert verdict(only_later, reach_s=1) == SKIP


def test_a_join_takes_either_branch_and_any_other_step_needs_both():
    one_skipped = """|SSS|KKK|SSS
                     |KKKKK|SSSSS
                     ....====...."""
    assert (verdict(one_skipped, "join"), verdict(one_skipped)) == (START, SKIP)
    both_skipped = """|SSS|KKK|SSS
                      |KKKKKKK|SSS
                      ....====...."""
    assert verdict(both_skipped, "join") == SKIP
    one_running = """|SSS|SSS|SSS
                     |SSSSS|rrrrr
                     ....====...."""
    assert verdict(one_running, "join") == WAIT


@pytest.mark.parametrize(("status", "expected"), [("S", START), ("r", WAIT), ("K", SKIP)])
def test_a_file_step_counts_for_every_window(status, expected):
    assert verdict(f"{status} |SSS|SSS ....====") == expected


def test_a_step_is_cut_off_by_one_skipped_need_and_a_join_by_all():
    plain, join = after_two("sample_frames"), after_two("join")
    assert [is_cut_off(plain, skipped) for skipped in ("", "a", "ab")] == [False, True, True]
    assert [is_cut_off(join, skipped) for skipped in ("", "a", "ab")] == [False, False, True]


def test_no_join_takes_a_render_past_a_rejection_or_a_publish_past_a_skipped_render():
    steps = steps_of(render=RENDER, publish={"type": "publish", "needs": ["render"]})
    rejected, never_asked = Earlier("review", "skipped", True), Earlier("review", "skipped", False)
    assert is_barred(steps["render"], [rejected])
    assert not is_barred(steps["render"], [never_asked, Earlier("review", "succeeded", True)])
    assert is_barred(steps["publish"], [Earlier("redact_render", "skipped", False)])
    assert not is_barred(steps["publish"], [Earlier("redact_render", "succeeded", True)])


@pytest.mark.parametrize(
    ("snap_ms", "end_ms", "needed_ms"),
    [(0, 4100, 4100), (500, 4100, 4501), (500, 4000, 4000), (500, 4800, 4800)],
)
def test_a_window_waits_for_a_keyframe_that_its_last_frame_may_snap_to(snap_ms, end_ms, needed_ms):
    step = steps_of(it={"type": "sample_frames", "with": {"snap_ms": snap_ms}})["it"]
    assert media_needed_ms(step, end_ms) == needed_ms


@pytest.mark.parametrize(
    ("windows", "ending"),
    [("FKS", "succeeded"), ("KFK", "failed"), ("KKK", "skipped"), ("", "succeeded")],
)
def test_a_step_ends_as_its_best_window_did(windows, ending):
    assert step_ending([STATUSES[each] for each in windows]) == ending


@pytest.mark.parametrize(
    ("drawn", "ending"),
    [("SSS", "succeeded"), ("KSS", "succeeded"), ("SSK", "filtered"), ("SSr", None)],
)
def test_a_run_is_filtered_only_if_a_last_step_was_skipped(drawn, ending):
    probe = {"type": "probe"}
    steps = steps_of(a=probe, b=probe, last={"type": "join", "needs": ["a", "b"]})
    statuses = dict(zip(("a", "b", "last"), map(STATUSES.get, drawn), strict=True))
    assert run_ending(steps, statuses) == ending


def test_a_retry_waits_twice_as_long_each_time_give_or_take_a_quarter():
    assert [retry_delay_ms(1000, failures, 0.5) for failures in (1, 2, 3)] == [1000, 2000, 4000]
    assert [retry_delay_ms(1000, 1, jitter) for jitter in (0, 1)] == [750, 1250]
    assert retry_delay_ms(1000, 99, 0.5) == 600_000

"""Decides whether a task may start, must wait or is skipped."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from fragline.definitions import Step
from fragline.spans import Span
from store.states import FINISHED, WindowStatus


class Verdict(Enum):
    WAIT = "wait"
    START = "start"
    SKIP = "skip"


class Need(NamedTuple):
    """What one task sees of a step that it needs."""

    status: str
    windows: (
        Sequence[WindowStatus] | None
    )  # near the task, in order; None to judge by the whole step
    reach_ms: int = 0  # how far before their cores they can report


class Earlier(NamedTuple):
    """A step upstream, needed directly or not."""

    type: str
    status: str
    has_run: bool


def is_barred(step: Step, upstream: Collection[Earlier]) -> bool:
    """Return whether a step is skipped for a rejected review or a missing render upstream."""
    # No `join` takes what redacts or shares past a refusal. All of `upstream` has finished.
    skipped = [each for each in upstream if each.status == "skipped"]
    if step.options.get("source") == "redacted":
        return any(each.type == "redact_render" for each in skipped)
    is_rejected = any(each.type == "review" and each.has_run for each in skipped)
    return is_rejected and step.type == "redact_render"


def judge(step: Step, span: Span, core_start_ms: int, needs: Iterable[Need]) -> Verdict:
    """Return whether a task may start."""
    # Each need has opened all windows that can report in the span.
    succeeded = []
    for need in needs:
        if need.windows is None:
            if need.status not in FINISHED:
                return Verdict.WAIT
            succeeded.append(need.status == "succeeded")
            continue
        first = bisect_right(need.windows, span[0], key=lambda window: window.end_ms)
        end = bisect_left(need.windows, span[1] + need.reach_ms, key=lambda w: w.core_start_ms)
        inside = need.windows[first:end]
        if any(window.status not in FINISHED for window in inside):
            return Verdict.WAIT
        on_core = (w for w in inside if w.end_ms > core_start_ms and w.core_start_ms < span[1])
        succeeded.append(any(window.status == "succeeded" for window in on_core))
    return Verdict.START if _is_enough(step, succeeded) else Verdict.SKIP


def _is_enough(step: Step, succeeded: list[bool]) -> bool:
    return any(succeeded) if step.type == "join" and succeeded else all(succeeded)


def is_cut_off(step: Step, wholly_skipped: Collection[str]) -> bool:
    """Return whether needs that were skipped as a whole leave this step nothing to run."""
    return not _is_enough(step, [need not in wholly_skipped for need in step.needs])


def media_needed_ms(step: Step, end_ms: int) -> int:
    """Return how far the tracks that a step reads must have come before its window starts."""
    snap_ms: int = step.options.get("snap_ms", 0)
    if not snap_ms:
        return end_ms
    # A keyframe just past the window may stand in for its last frame, as it would in file mode.
    every_ms: int = step.options["every_ms"]
    return max(end_ms, (end_ms - 1) // every_ms * every_ms + snap_ms + 1)

"""A valid definition, as the rest of Fragline reads it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import rfc8785

from fragline.definitions.step_types import STEP_TYPES, StepType


class WindowShape(NamedTuple):
    window_ms: int
    overlap_ms: int


@dataclass(frozen=True)
class Step:
    key: str
    type: str
    namespace: str
    needs: tuple[str, ...]
    depth: int
    options: dict[str, Any]
    shape: WindowShape | None  # None for a file step
    when: dict[str, Any] | None
    continues_on_window_error: bool
    notifies: bool = False
    is_ordered: bool = False  # it gets one window at a time, with the state of the one before

    @property
    def traits(self) -> StepType:
        return STEP_TYPES[self.type]

    @property
    def lag_ms(self) -> int:
        """Return how far the step's output trails its windows."""
        # A transcript's seams lie in mid-overlap, where both windows hear a word whole.
        return self.shape.overlap_ms // 2 if self.shape and self.type == "transcribe" else 0

    @property
    def reach_ms(self) -> int:
        """Return how far before its core a window can report."""
        if self.shape is None:
            return 0
        return (
            self.shape.overlap_ms
            if self.traits.is_users_own
            else self.lag_ms or self.traits.reach_ms
        )

    def owned_span(self, core: tuple[int, int], file_end_ms: int | None) -> tuple[int, int]:
        """Return the time that the window with this core answers for."""
        is_last = core[1] == file_end_ms
        return max(0, core[0] - self.lag_ms), core[1] - (0 if is_last else self.lag_ms)


@dataclass(frozen=True)
class Definition:
    """Made by `parse_definition`, or from a normal form that it once returned."""

    normal_form: dict[str, Any]

    @cached_property
    def digest(self) -> str:
        return "sha256:" + hashlib.sha256(rfc8785.dumps(self.normal_form)).hexdigest()

    @cached_property
    def steps(self) -> dict[str, Step]:
        """Return the steps by depth and then key, so each comes after those that it needs."""
        forms = self.normal_form["steps"]
        depths: dict[str, int] = {}
        graph = {key: form["needs"] for key, form in forms.items()}
        for key in TopologicalSorter(graph).static_order():
            depths[key] = max((depths[need] + 1 for need in graph[key]), default=0)
        order = sorted(forms, key=lambda key: (depths[key], key))
        return {key: _step(key, forms[key], depths[key]) for key in order}

    @cached_property
    def upstream(self) -> dict[str, set[str]]:
        """Return, by key, the steps that each needs, directly or not."""
        needs = {key: step.needs for key, step in self.steps.items()}
        return {key: upstream_of(key, needs) for key in needs}


def _step(key: str, form: dict[str, Any], depth: int) -> Step:
    granularity = form["granularity"]
    is_segment = granularity["mode"] == "segment"
    shape = WindowShape(granularity["window_ms"], granularity["overlap_ms"]) if is_segment else None
    return Step(
        key=key,
        type=form["type"],
        namespace=form["namespace"],
        needs=tuple(form["needs"]),
        depth=depth,
        options=form["with"],
        shape=shape,
        when=form.get("when"),
        continues_on_window_error=form.get("on_window_error") == "continue",
        notifies=form.get("notify", False),
        is_ordered=form.get("ordered", False),
    )


def upstream_of(key: str, needs: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the steps that `key` needs, directly or not. On a cycle that includes itself."""
    found: set[str] = set()
    frontier = list(needs[key])
    while frontier:
        need = frontier.pop()
        if need not in found:
            found.add(need)
            frontier.extend(needs[need])
    return found

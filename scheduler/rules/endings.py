"""Decides the status with which a step or a run ends."""

from collections.abc import Collection, Mapping

from fragline.definitions import Step
from fragline.resources import RunStatus, StepStatus
from store.states import FINISHED


def step_ending(task_statuses: Collection[str]) -> StepStatus:
    """Return how a step ends once its tasks have. A file too short for a window has none."""
    if "succeeded" in task_statuses or not task_statuses:
        return "succeeded"
    return "failed" if "failed" in task_statuses else "skipped"


def run_ending(steps: Mapping[str, Step], statuses: Mapping[str, str]) -> RunStatus | None:
    """Return how a run ends in which no step has failed, or None while it goes on."""
    if any(status not in FINISHED for status in statuses.values()):
        return None
    needed = {need for step in steps.values() for need in step.needs}
    is_filtered = any(statuses[key] == "skipped" for key in steps.keys() - needed)
    return "filtered" if is_filtered else "succeeded"

"""Gathers what a filter reads, and judges it."""

from fragline.definitions.predicates import annotations_read, evaluate, paths_of
from fragline.outputs import Span
from scheduler.state import RunState, StepState
from store.inputs import Inputs


def passes(state: RunState, step: StepState, span: Span) -> bool:
    """A join has no predicate, and always passes."""
    predicate = step.spec.when
    if predicate is None:
        return True
    namespaces = {path[0] for path in paths_of(predicate)}
    ids = {key: each.id for key, each in state.steps.items() if each.now.status != "skipped"}
    window = span if step.spec.shape else None
    inputs = Inputs(state.tx, state.run.id, state.definition, ids, step.spec, window)
    return evaluate(predicate, inputs.some(namespaces, annotations_read(predicate)))

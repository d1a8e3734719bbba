"""Gathers what a filter reads, and judges it."""

from fragline.definitions.predicates import annotations_read, evaluate, paths_of
from fragline.outputs import Span, merge_outputs
from fragline.validation import MAX_SAFE_INTEGER
from scheduler.state import RunState, StepState
from store.results import outputs_in


def passes(state: RunState, step: StepState, span: Span) -> bool:
    """A join has no predicate, and always passes."""
    predicate = step.spec.when
    if predicate is None:
        return True
    namespaces = {path[0] for path in paths_of(predicate)}
    within = span if step.spec.shape else None
    merged = {
        other.spec.namespace: merge_outputs(
            outputs_in(state.tx, other.id, within or (0, MAX_SAFE_INTEGER)),
            within,
            annotations_read(predicate),
        )
        for other in state.steps.values()
        if other.spec.namespace in namespaces
    }
    return evaluate(predicate, {name: output for name, output in merged.items() if output})

"""Judges the filters whose inputs are small. Any other is a task for a worker."""

from fragline.spans import Span
from scheduler.run.state import RunState, StepState
from store.runs.inputs import Inputs

# The scheduler's transactions may run on the event loop, and hold up every other write.
_BYTES_PER_TRANSACTION = 256 << 10
_WINDOWS_PER_FILTER = 64


class Filters:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._room_bytes = _BYTES_PER_TRANSACTION

    def passes(self, step: StepState, span: Span) -> bool | None:
        """Return None if there is too much to read here. A join has no predicate, and passes."""
        state, predicate = self._state, step.spec.when
        if predicate is None:
            return True
        ids = {key: each.id for key, each in state.steps.items() if each.now.status != "skipped"}
        window = span if step.spec.shape else None
        inputs = Inputs(state.tx, state.run.id, state.definition, ids, step.spec, window)
        sizes = inputs.sizes_read(predicate, _WINDOWS_PER_FILTER + 1)
        if len(sizes) > _WINDOWS_PER_FILTER or sum(sizes) > self._room_bytes:
            return None
        self._room_bytes -= sum(sizes)
        return inputs.satisfy(predicate, state.file)

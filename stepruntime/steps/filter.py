"""`filter`: judges a predicate whose inputs are too large for the scheduler to read."""

from stepruntime.worker.attempt import Attempt
from store.database import Reader
from store.database.schema import FileRow
from store.runs.inputs import read_inputs
from store.runs.tasks import Outcome, Report, Task


async def run(attempt: Attempt) -> Report:
    is_passed = await attempt.context.store.database.read(_passes, attempt.task, attempt.claim.file)
    return Report(Outcome.SUCCEEDED if is_passed else Outcome.SKIPPED)


def _passes(reader: Reader, task: Task, file: FileRow) -> bool:
    assert task.step.when
    inputs = read_inputs(reader, task.run_id, task.step, (task.start_ms, task.end_ms))
    return inputs.satisfy(task.step.when, file)

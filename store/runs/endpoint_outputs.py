"""Turns what a function returned, or a service sent, into a task's report."""

import asyncio
import codecs

import orjson

from fragline.errors import Refusal
from fragline.outputs import MAX_OUTPUT_BYTES, split_state, validate_output
from store.database.schema import TaskRow
from store.runs.tasks import Outcome, QueuedTask, Report

MAX_BODY_BYTES = 4 * MAX_OUTPUT_BYTES  # an output at its limit, with generous spacing
_ISSUES_NAMED = 3
_CHECK_IN_THREAD_BYTES = 16 << 10  # with signing on the loop too, 7% more windows a second


def invalid(problem: str) -> Report:
    error = {"code": "invalid_output", "message": f"The output is not valid: {problem}"}
    return Report(Outcome.FAILED, error=error)


TOO_LARGE = invalid("it has over 1 MiB.")


async def checked(body: bytes, task: QueuedTask) -> Report:
    if len(body) > _CHECK_IN_THREAD_BYTES:
        return await asyncio.to_thread(report_of_body, body, task)
    return report_of_body(body, task)


def report_of_body(body: bytes, task: TaskRow | QueuedTask) -> Report:
    try:
        raw = orjson.loads(body.removeprefix(codecs.BOM_UTF8).strip() or b"{}")
    except orjson.JSONDecodeError as error:
        return invalid(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.")
    return report_of_output(raw, task)[0]


def report_of_output(raw: object, task: TaskRow | QueuedTask) -> tuple[Report, Refusal | None]:
    window = None if task.window_index is None else (task.start_ms, task.end_ms)
    try:
        output, state = split_state(raw, task.is_ordered)
        return Report(Outcome.SUCCEEDED, validate_output(output, window), state=state), None
    except Refusal as refusal:
        issues = refusal.issues
        named = " ".join(
            f"{e['path'][:200] or '(top)'}: {e['message']}" for e in issues[:_ISSUES_NAMED]
        )
        more = " There are more." * (len(issues) > _ISSUES_NAMED)
        return invalid(named + more), Refusal("invalid_output", issues=issues)

"""What a user's own step is told of its task, whether it is a function or an endpoint."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from fragline import resources as r
from fragline.definitions import Step
from fragline.errors import Refusal
from fragline.outputs import Output
from store.database import Database, Reader
from store.database.schema import FileRow, FrameRow
from store.media.driving import first_readings, shown_fix
from store.runs.inputs import MAX_REQUEST_BYTES, read_inputs
from store.runs.memory import state_before
from store.runs.results import frames_in, window_on_clock
from store.runs.tasks import QueuedTask, lease_of
from store.webhooks.model import where_and_when

MAX_FRAMES = 1000
MAX_READINGS = 10_000  # of each kind
TOO_LARGE = {
    "code": "input_too_large",
    "message": "The request would have over 16 MiB. Use windows, or need fewer steps.",
}
_NO_TELEMETRY = r.RequestTelemetry(
    fixes=[], fixes_truncated=False, accelerations=[], accelerations_truncated=False
)


class RequestInputs(NamedTuple):
    outputs: Mapping[str, Output] = {}
    frames: Sequence[FrameRow] = ()  # one more than is sent, if there are more
    state_json: str = "null"
    telemetry: r.RequestTelemetry = _NO_TELEMETRY


async def inputs_of(
    database: Database, task: QueuedTask, step: Step, file: FileRow
) -> RequestInputs:
    if step.needs or step.is_ordered or _may_have_telemetry(file):
        return await database.read(_read, task, step, file)
    return RequestInputs()


def _may_have_telemetry(file: FileRow) -> bool:
    return bool(file.telemetry or file.first_camera_id or (file.stream and file.recorded_at_ms))


def _read(reader: Reader, task: QueuedTask, step: Step, file: FileRow) -> RequestInputs:
    found, span = RequestInputs(), (task.start_ms, task.end_ms)
    if step.needs:
        inputs = read_inputs(reader, task.run_id, step, span)
        samplers = (each.key for each in inputs.upstream if each.type == "sample_frames")
        frames = [
            frame
            for key in (samplers if step.type == "endpoint" else ())
            for frame in frames_in(reader, inputs.step_ids[key], span, MAX_FRAMES + 1)
        ]
        frames.sort(key=lambda frame: frame.t_ms)
        found = RequestInputs(inputs.all(), frames[: MAX_FRAMES + 1])
    if step.is_ordered:
        found = found._replace(state_json=state_before(reader, task.step_id, task.core_start_ms))
    if _may_have_telemetry(file):
        fixes, forces = first_readings(reader, file, span, MAX_READINGS + 1)
        telemetry: r.RequestTelemetry = {
            "fixes": [*map(shown_fix, fixes[:MAX_READINGS])],
            "fixes_truncated": len(fixes) > MAX_READINGS,
            "accelerations": [
                r.Acceleration(t_ms=a.t_ms, x=a.x, y=a.y, z=a.z) for a in forces[:MAX_READINGS]
            ],
            "accelerations_truncated": len(forces) > MAX_READINGS,
        }
        found = found._replace(telemetry=telemetry)
    return found


def idempotency_key(task: QueuedTask) -> str:
    parts = (task.step_id, lease_of(task).attempt, task.window_index)
    return ":".join(str(part) for part in parts if part is not None)


def request_json(
    task: QueuedTask, step: Step, file: FileRow, inputs: RequestInputs, **more: Any
) -> bytes:
    """Return the request, or raise `too_large`."""
    request = {
        "pipeline_id": task.pipeline_id,
        "pipeline_version": task.pipeline_version,
        "pipeline_run_id": task.run_id,
        "step_run_id": task.step_id,
        "step_key": task.key,
        "namespace": step.namespace,
        "attempt": lease_of(task).attempt,
        "idempotency_key": idempotency_key(task),
        "external_id": task.external_id,
        "file": {
            "id": file.id,
            "filename": file.filename,
            "status": "receiving" if file.duration_ms is None else "ready",
            "duration_ms": file.duration_ms,
            "tracks": file.tracks,
            **where_and_when(file),
        },
        "window": window_on_clock(task, file),
        "telemetry": inputs.telemetry,
        "metadata": inputs.outputs,
        "params": step.options.get("params", {}),
        "state": orjson.Fragment(inputs.state_json),
    }
    if len(text := orjson.dumps(request | more)) > MAX_REQUEST_BYTES:
        raise Refusal("too_large")
    return text

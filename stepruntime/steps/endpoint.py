"""`endpoint`: the request that a user's service gets, and what its answer means."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fragline.outputs import Output
from fragline.resources import RequestTelemetry
from store.access import scopes
from store.access.tokens import CallbackTokens, Grant, MediaTokens
from store.clock.times import iso_time
from store.database import Reader
from store.database.schema import FileRow, FrameRow
from store.media.driving import first_fixes, shown_fix
from store.runs.endpoint_calls import EndpointCall
from store.runs.inputs import Inputs
from store.runs.model import steps_of
from store.runs.results import frames_in, window_on_clock
from store.runs.tasks import Outcome
from store.webhooks.model import where_and_when

MAX_FRAMES = 1000
MAX_FIXES = 10_000
MEDIA_LIFETIME_MS = 4 * 3_600_000  # as long as may be, since heartbeats can stretch the work


class RequestInputs(NamedTuple):
    outputs: dict[str, Output]
    frames: Sequence[FrameRow]  # one more than is sent, if there are more


def read_upstream(reader: Reader, call: EndpointCall) -> RequestInputs:
    task, step = call.task, call.definition.steps[call.task.key]
    ids = {row.key: row.id for row in steps_of(reader, task.run_id) if row.status != "skipped"}
    span = (task.start_ms, task.end_ms)
    inputs = Inputs(reader, task.run_id, call.definition, ids, step, span if step.shape else None)
    frames = [
        frame
        for each in inputs.upstream
        if each.type == "sample_frames"
        for frame in frames_in(reader, ids[each.key], span, MAX_FRAMES + 1)
    ]
    return RequestInputs(
        inputs.all(), sorted(frames, key=lambda frame: frame.t_ms)[: MAX_FRAMES + 1]
    )


def may_have_fixes(file: FileRow) -> bool:
    return bool(file.telemetry or file.first_camera_id or (file.stream and file.recorded_at_ms))


def read_fixes(reader: Reader, call: EndpointCall) -> RequestTelemetry:
    span = (call.task.start_ms, call.task.end_ms)
    fixes = first_fixes(reader, call.file, span, MAX_FIXES + 1)
    return {
        "fixes": [*map(shown_fix, fixes[:MAX_FIXES])],
        "fixes_truncated": len(fixes) > MAX_FIXES,
    }


def idempotency_key(call: EndpointCall) -> str:
    parts = (call.lease.step_id, call.lease.attempt, call.task.window_index)
    return ":".join(str(part) for part in parts if part is not None)


def request_of(
    call: EndpointCall,
    upstream: RequestInputs,
    telemetry: RequestTelemetry,
    api_url: str,
    media: MediaTokens,
    callbacks: CallbackTokens,
) -> dict[str, Any]:
    task, file, endpoint = call.task, call.file, call.endpoint
    deadline_at = iso_time(call.sent_at_ms + endpoint.callback_timeout_ms)
    return {
        "pipeline_id": task.pipeline_id,
        "pipeline_version": task.pipeline_version,
        "pipeline_run_id": task.run_id,
        "step_run_id": task.step_id,
        "step_key": task.key,
        "namespace": call.definition.steps[task.key].namespace,
        "attempt": call.lease.attempt,
        "idempotency_key": idempotency_key(call),
        "external_id": task.external_id,
        "deadline_at": deadline_at,
        "timeout_ms": endpoint.timeout_ms,
        "file": {
            "id": file.id,
            "filename": file.filename,
            "status": "receiving" if file.duration_ms is None else "ready",
            "duration_ms": file.duration_ms,
            "tracks": file.tracks,
            **where_and_when(file),
        },
        "window": window_on_clock(task, file),
        "media": _media(call, upstream.frames, api_url, media),
        "telemetry": telemetry,
        "metadata": upstream.outputs,
        "callback": {
            "url": f"{api_url}/pipeline-callbacks/{callbacks.make(call.lease)}",
            "expires_at": deadline_at,
            "timeout_ms": endpoint.callback_timeout_ms,
        },
    }


def _media(
    call: EndpointCall, frames: Sequence[FrameRow], api_url: str, tokens: MediaTokens
) -> dict[str, Any]:
    """Return the request's URLs. Their token opens what they name, and no other track."""
    track_ids = {each["type"]: each["track_id"] for each in call.file.tracks[::-1]}
    listed = [
        *(scopes.track_scope(track_ids[kind]) for kind in ("video", "audio") if kind in track_ids),
        scopes.INDEX,
        scopes.clip_scope((call.task.start_ms, call.task.end_ms)),
        *[scopes.FRAMES] * bool(frames),
    ]
    expires_at_ms = call.sent_at_ms + MEDIA_LIFETIME_MS
    grant = Grant.for_service(call.file.id, expires_at_ms, scopes.joined(listed))
    base, token = f"{api_url}/files/{call.file.id}", f"media_token={tokens.make(grant)}"
    tracks = {kind: f"{base}/tracks/{track_id}?{token}" for kind, track_id in track_ids.items()}
    return {
        "expires_at": iso_time(grant.expires_at_ms),
        "source_url": tracks.get("video") or tracks["audio"],
        "index_url": f"{base}/index?{token}",
        "audio_url": tracks.get("audio"),
        "clip_url": f"{base}/clip?start_ms={call.task.start_ms}&end_ms={call.task.end_ms}&{token}",
        "frames": [
            {"t_ms": f.t_ms, "url": f"{base}/pipeline-frames/{f.step_id}/{f.t_ms}?{token}"}
            for f in frames[:MAX_FRAMES]
        ],
        "frames_truncated": len(frames) > MAX_FRAMES,
    }


def outcome_of(status: int) -> Outcome:
    """Return what an HTTP status other than 2xx means for the attempt."""
    if status in (429, 502, 503, 504):
        return Outcome.UNAVAILABLE
    return Outcome.MAY_RETRY if status == 408 or status >= 500 else Outcome.FAILED

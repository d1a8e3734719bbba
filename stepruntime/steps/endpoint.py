"""`endpoint`: the request that a user's service gets, and what its answer means."""

from collections.abc import Sequence
from typing import Any

from stepruntime.worker.step_request import MAX_FRAMES, RequestInputs, request_json
from store.access import scopes
from store.access.tokens import CallbackTokens, Grant, MediaTokens
from store.clock.times import iso_time
from store.database.schema import FrameRow
from store.runs.endpoint_calls import EndpointCall
from store.runs.tasks import Outcome

MEDIA_LIFETIME_MS = 4 * 3_600_000  # as long as may be, since heartbeats can stretch the work


def body_of(
    call: EndpointCall,
    inputs: RequestInputs,
    api_url: str,
    media: MediaTokens,
    callbacks: CallbackTokens,
) -> bytes:
    endpoint = call.endpoint
    deadline_at = iso_time(call.sent_at_ms + endpoint.callback_timeout_ms)
    callback = {
        "url": f"{api_url}/pipeline-callbacks/{callbacks.make(call.lease)}",
        "expires_at": deadline_at,
        "timeout_ms": endpoint.callback_timeout_ms,
    }
    return request_json(
        call.task,
        call.step,
        call.file,
        inputs,
        deadline_at=deadline_at,
        timeout_ms=endpoint.timeout_ms,
        media=_media(call, inputs.frames, api_url, media),
        callback=callback,
    )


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

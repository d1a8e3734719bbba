"""What an endpoint is sent."""

from typing import Any, Literal, TypedDict

from fragline.outputs import Output
from fragline.resources.files import Acceleration, FileTrack, Fix
from fragline.resources.runs import PipelineRun
from fragline.resources.webhook_bodies import DatedWindow


class CallbackReceipt(TypedDict):
    status: Literal["recorded"]
    deadline_at: str | None


class RequestFile(TypedDict):
    id: str
    filename: str
    status: Literal["receiving", "ready"]
    duration_ms: int | None
    tracks: list[FileTrack]
    stream: str | None
    camera: str | None
    labels: dict[str, str]
    recorded_at: str | None


class RequestFrame(TypedDict):
    t_ms: int
    url: str


class RequestMedia(TypedDict):
    expires_at: str
    source_url: str
    index_url: str
    audio_url: str | None
    clip_url: str
    frames: list[RequestFrame]
    frames_truncated: bool


class RequestTelemetry(TypedDict):
    fixes: list[Fix]
    fixes_truncated: bool
    accelerations: list[Acceleration]
    accelerations_truncated: bool


class RequestCallback(TypedDict):
    url: str
    expires_at: str
    timeout_ms: int


class EndpointRequest(TypedDict):
    pipeline_id: str
    pipeline_version: int
    pipeline_run_id: str
    step_run_id: str
    step_key: str
    namespace: str
    attempt: int
    idempotency_key: str
    external_id: str | None
    deadline_at: str
    timeout_ms: int
    file: RequestFile
    window: DatedWindow | None
    media: RequestMedia
    telemetry: RequestTelemetry
    metadata: dict[str, Output]
    params: dict[str, Any]
    state: Any
    callback: RequestCallback


def is_pipeline_run_terminal(run: PipelineRun) -> bool:
    return run["status"] not in ("pending", "running")

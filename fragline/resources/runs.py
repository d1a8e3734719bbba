"""Pipelines, runs and their results."""

from typing import Any, NotRequired, TypedDict

from fragline.outputs import Output
from fragline.resources.common import Failure, Outage, RunFailure, RunStatus, StepStatus


class PipelineVersion(TypedDict):
    version: int
    digest: str
    definition: dict[str, Any]
    created_at: str


class Rollout(TypedDict):
    """A version that is promoted for the streams that match a pattern."""

    stream: str
    version: int


class Pipeline(TypedDict):
    id: str
    name: str
    archived_at: str | None
    created_at: str
    latest_version: PipelineVersion
    promoted_version: PipelineVersion  # which a run uses if it names none
    rollouts: list[Rollout]  # of which the first that fits a file's stream goes before that


class RunStep(TypedDict):
    id: str
    step_key: str
    namespace: str
    type: str
    status: StepStatus
    attempt: int
    watermark_ms: int
    failed_window_count: int
    outage: Outage | None
    error: Failure | None
    ready_at: str | None
    started_at: str | None
    completed_at: str | None
    deadline_at: str | None


class PipelineRun(TypedDict):
    id: str
    status: RunStatus
    pipeline_id: str
    pipeline_version: int
    file_id: str
    file_deleted: bool
    batch_id: str | None
    external_id: str | None
    error: RunFailure | None
    cancel_requested_at: str | None
    created_at: str
    started_at: str | None
    completed_at: str | None
    steps: list[RunStep]


class Window(TypedDict):
    index: int
    start_ms: int
    end_ms: int
    overlap_ms: int


class WindowState(TypedDict):
    window: Window | None
    status: StepStatus
    attempt: int
    error: Failure | None


class WindowOutput(TypedDict):
    window: Window | None
    output: Output


class OutputPage(TypedDict):
    outputs: list[WindowOutput]
    next_cursor: str | None


class Frame(TypedDict):
    t_ms: int
    pts_ms: int
    url: str


class Finding(TypedDict):
    """An annotation, with where and when it was found. Runs that repeat it give the same `id`."""

    id: str
    at: str | None
    kind: str
    start_ms: int
    end_ms: int
    label: str | None
    text: str | None
    confidence: float | None
    track_id: str | int | None
    keyframes: list[dict[str, float]] | None
    file_id: str
    stream: str | None
    camera: str | None
    run_id: str
    step_key: str
    pipeline_id: str
    pipeline_version: int
    clip_url: str
    thumbnail_url: str | None


class RunNews(TypedDict):
    sequence: int
    at: str
    run_id: str
    pipeline_id: str
    file_id: str
    external_id: str | None
    status: str
    error: NotRequired[Failure | RunFailure | None]
    step_run_id: NotRequired[str]
    step_key: NotRequired[str]
    namespace: NotRequired[str]
    attempt: NotRequired[int]
    watermark_ms: NotRequired[int]
    failed_window_count: NotRequired[int]
    outage: NotRequired[Outage | None]
    delay_ms: NotRequired[int]
    review_id: NotRequired[str]
    decision: NotRequired[str]
    decided_by: NotRequired[str | None]
    reason: NotRequired[str | None]
    on_expiry: NotRequired[str]


class RunEvent(RunNews):
    topic: str
    window: NotRequired[Window | None]

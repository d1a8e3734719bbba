"""Endpoints, reviews, batches and webhooks."""

from typing import Literal, NotRequired, TypedDict

from fragline.resources.common import DeliveryStatus, Outage, ReviewStatus


class PipelineEndpoint(TypedDict):
    id: str
    name: str | None
    url: str
    header_names: list[str]
    timeout_ms: int
    callback_timeout_ms: int
    max_concurrency: int
    outage: Outage | None
    archived_at: str | None
    created_at: str
    signing_secret: NotRequired[str]  # only when it is created


class PipelineReview(TypedDict):
    id: str
    run_id: str
    file_id: str
    step_key: str
    status: ReviewStatus
    instructions: str | None
    input_namespaces: list[str]
    decision: str | None
    decided_by: str | None
    decided_at: str | None
    reason: str | None
    reviewed_kinds: list[str]
    expires_at: str
    created_at: str


class TimeSpan(TypedDict):
    start_ms: int
    end_ms: int


class Zone(TypedDict):
    """A rectangle in shares of the picture as displayed."""

    x: float
    y: float
    w: float
    h: float


class UncheckedSpans(TypedDict):
    """Where no detector looked at the picture, and where none listened to the sound."""

    video: list[TimeSpan]
    audio: list[TimeSpan]


class ReviewRender(TypedDict):
    """A `redact_render` that waits for a review."""

    step_key: str
    kinds: list[str]
    box_pad: float
    mute_pad_ms: int
    zones: list[Zone]
    hides_unchecked: bool
    unchecked: UncheckedSpans


class ReviewRenders(TypedDict):
    renders: list[ReviewRender]


class PipelineBatch(TypedDict):
    id: str
    status: Literal["running", "completed"]
    pipeline_id: str
    pipeline_version: int
    max_in_flight: int
    alerts: bool
    listing: bool  # it is still finding its files, so `run_count` may grow
    run_count: int
    pending_count: int
    running_count: int
    succeeded_count: int
    failed_count: int
    filtered_count: int
    cancelled_count: int
    created_at: str
    cancel_requested_at: str | None
    completed_at: str | None


class Webhook(TypedDict):
    id: str
    url: str
    topics: list[str]
    kinds: list[str]
    min_confidence: float | None
    streams: list[str]
    cooldown_ms: int
    error: str | None  # why its deliveries are failing, if they are
    created_at: str
    signing_secret: NotRequired[str]  # only when it is created


class WebhookDelivery(TypedDict):
    id: str
    topic: str
    file_id: str | None
    status: DeliveryStatus
    attempt: int
    response_status: int | None
    error: str | None
    created_at: str
    attempted_at: str | None
    next_attempt_at: str | None

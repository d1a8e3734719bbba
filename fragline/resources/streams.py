"""Streams, their cards, and clips."""

from typing import NotRequired, TypedDict

from fragline.resources.common import (
    CardState,
    ClipStatus,
    Failure,
    GapReason,
    SendPolicy,
    WaitReason,
)
from fragline.resources.files import File, Footage, Period


class Card(TypedDict):
    """What a device last said of the folder that it syncs."""

    state: CardState
    online: bool
    cameras: list[str | None]
    recording_count: int
    unsent_bytes: int
    free_bytes: int | None
    total_bytes: int | None
    send: SendPolicy
    budget_bytes: int | None
    timezone: str


class Stream(TypedDict):
    """`run_id` is of an open run on its newest file. The counts of bytes are its devices'."""

    name: str
    connected: bool
    error: Failure | None
    last_file: File | None
    run_id: str | None
    last_seen_at: str | None
    backlog_bytes: int | None
    month_bytes: int | None
    card: Card | None


class Event(Period):
    """A recording that its camera marked, such as `event` or `manual`."""

    kind: str


class CameraCoverage(TypedDict):
    """`on_device` is only what is not `on_server` too."""

    camera: str | None
    on_server: list[Period]
    on_device: list[Period]
    events: list[Event]
    files: NotRequired[list[Footage]]


class Coverage(Period):
    stream: str
    cameras: list[CameraCoverage]


class Gap(Period):
    reason: GapReason


class ClipFile(TypedDict):
    """`file_id` is null until the clip is ready, and for a camera that has no footage in it."""

    camera: str | None
    file_id: str | None
    file_deleted: bool
    run_id: str | None
    sources: list[Footage]
    gaps: list[Gap]


class Waiting(TypedDict):
    code: WaitReason
    message: str


class Clip(Period):
    id: str
    status: ClipStatus
    stream: str
    files: list[ClipFile]
    waiting: Waiting | None
    error: Failure | None
    pipeline_id: str | None
    hold: str | None
    created_at: str
    completed_at: str | None


class FootageRequest(TypedDict):
    """A span of one recording on a card, in that recording's own time."""

    id: str
    recording_id: str
    start_ms: int
    end_ms: int
    received_bytes: int


class FootageRequests(TypedDict):
    version: int
    requests: list[FootageRequest]

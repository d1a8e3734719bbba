"""Cards, what is asked of them, and clips."""

from typing import Annotated, Literal

from sqlalchemy import Index

from fragline import resources as r
from store.database.rows import (
    Count,
    JsonObject,
    Key,
    References,
    Row,
    partial_index,
    status_check,
    table,
)
from store.database.schema.common import FileId, OrgId
from store.states import CLIP


class CardRow(Row):
    """A folder that a device syncs, as it last reported it."""

    id: Key[str]
    org_id: OrgId
    stream: str
    device: str | None
    listing: str | None  # the device's name for the list of recordings that is stored
    generation: int  # counts how often that list was begun anew
    state: r.CardState
    send: r.SendPolicy
    timezone: str
    labels: dict[str, str]
    cameras: list[str | None]
    recording_count: int
    unsent_bytes: int
    backlog_bytes: int
    free_bytes: int | None
    total_bytes: int | None
    budget_bytes: int | None
    month: str  # as 2026-03
    month_bytes: int
    seen_at_ms: int
    listed_at_ms: int | None  # when the list was last known to be whole; null while it is not
    request_version: Count  # rises with each change to its requests
    requested_at_ms: Count  # when it last did


cards = table(
    "cards",
    CardRow,
    Index("cards_by_stream", "org_id", "stream"),
    Index("cards_by_request_time", "requested_at_ms"),
)


class CardRecordingRow(Row):
    card_id: Key[Annotated[str, References("cards.id")]]
    id: Key[str]
    generation: int
    path: str
    camera: str | None
    camera_count: int
    kind: str | None
    is_open: bool  # it is still being written
    is_gone: bool  # and then it stands for all that followed it without a break, too
    file_id: str | None  # which has all of it
    clock: JsonObject  # by its own clues alone
    camera_ms: int | None
    has_local_time: bool
    own_start_ms: int  # by that clock
    start_ms: int  # as a neighbour's satellite time corrects it
    end_ms: int


card_recordings = table(
    "card_recordings",
    CardRecordingRow,
    Index("card_recordings_by_time", "card_id", "end_ms"),
    Index("card_recordings_by_camera_time", "card_id", "camera_ms"),
)

RequestStatus = Literal["pending", "delivered", "overwritten", "unreadable", "withdrawn"]


class RequestRow(Row):
    """A span of one recording on a card that a clip needs, in that recording's own time."""

    id: Key[str]
    clip_id: str
    card_id: str
    recording_id: str
    start_ms: int
    end_ms: int
    status: RequestStatus
    is_over_budget: bool
    file_id: str | None  # its excerpt


footage_requests = table(
    "footage_requests",
    RequestRow,
    Index("requests_by_clip", "clip_id"),
    Index("requests_by_card", "card_id", "status", "id"),
)


class ClipRow(Row):
    id: Key[str]
    org_id: OrgId
    stream: str
    from_ms: int
    to_ms: int
    cameras: list[str] | None
    pipeline_id: str | None
    hold: JsonObject | None  # its reason, and who asked for it
    status: r.ClipStatus
    waiting: r.Waiting | None
    error: r.Failure | None
    parts: list[JsonObject]  # by camera
    attempt: int  # counts claims, as a conversion's does
    due_ms: int | None  # when it is planned again, a worker may take it, or its lease ends
    wait_until_ms: int
    created_at_ms: int
    completed_at_ms: int | None


clips = table(
    "clips",
    ClipRow,
    Index("clips_by_org", "org_id", "id"),
    Index("clips_by_stream", "org_id", "stream", "id"),
    partial_index("open_clips", "org_id", "stream", where="due_ms IS NOT NULL"),
    partial_index("clips_by_due", "status", "due_ms", where="due_ms IS NOT NULL"),
    status_check("clips", CLIP.transitions),
)


class ClipLinkRow(Row):
    """A file of which a clip has footage or telemetry."""

    source_id: Key[FileId]
    clip_id: Key[str]


clip_links = table("clip_links", ClipLinkRow, Index("clip_links_by_clip", "clip_id"))

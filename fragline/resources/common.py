"""The words and small types that many replies share."""

from typing import Generic, Literal, NotRequired, TypedDict, TypeVar

from fragline.errors import Issue

T = TypeVar("T")

FileStatus = Literal[
    "created", "uploading", "receiving", "processing", "ready", "failed", "deleted"
]
UploadMethod = Literal["fragments", "tus", "whole", "live", "step", "clip"]
ClockSource = Literal[
    "edited",
    "prft",
    "told",
    "satellite",
    "arrival",
    "creation_date",
    "neighbour",
    "filename",
    "local_time",
    "header",
    "modified",
]
RunStatus = Literal["pending", "running", "succeeded", "failed", "filtered", "cancelled"]
ReviewStatus = Literal["pending", "approved", "rejected", "expired", "cancelled"]
DeliveryStatus = Literal["pending", "delivered", "failed"]
TrackType = Literal["video", "audio", "caption", "data"]
ClipStatus = Literal["waiting_for_device", "processing", "ready", "failed", "cancelled"]
GapReason = Literal["not_recorded", "overwritten", "deleted", "unreadable", "not_delivered"]
WaitReason = Literal[
    "future", "not_known_yet", "fetching", "device_offline", "card_missing", "over_budget"
]
CardState = Literal["ok", "empty", "missing"]
SendPolicy = Literal["all", "events", "none"]
KeyScope = Literal["full", "ingest", "read", "review", "audit"]
# What a key may do. docs/operations/access.md says which scope has which.
Permission = Literal[
    "manage",
    "change",
    "search",
    "watch",
    "review",
    "audit",
    "get_files",
    "list_files",
    "list_reviews",
    "list_shares",
    "get_manifests",
]
ShareStatus = Literal["active", "expired", "revoked", "file_deleted"]
AuditAction = Literal[
    "key.created",
    "key.revoked",
    "session.created",
    "media_token.created",
    "upload_token.created",
    "file.edited",
    "hold.placed",
    "hold.released",
    "review.approved",
    "review.rejected",
    "review.expired",
    "file.fetched",
    "file.deleted",
    "clip.created",
    "clip.cancelled",
    "share.created",
    "share.viewed",
    "share.revoked",
]
StepStatus = Literal[
    "pending",
    "ready",
    "running",
    "waiting_external",
    "waiting_review",
    "succeeded",
    "failed",
    "skipped",
    "cancelled",
]


class Page(TypedDict, Generic[T]):
    data: list[T]
    next_cursor: str | None


class ErrorReply(TypedDict):
    error: str
    message: str
    issues: NotRequired[list[Issue]]
    file_ids: NotRequired[list[str]]


class Failure(TypedDict):
    code: str
    message: str


class RunFailure(Failure):
    step_key: str | None


class Outage(Failure):
    """Why a step or an endpoint takes no work, and since when. Its work waits."""

    since: str

"""What a webhook is sent."""

from typing import Any, NotRequired, TypedDict

from fragline.outputs import Output
from fragline.resources.common import Failure, FileStatus
from fragline.resources.control import PipelineBatch
from fragline.resources.files import FileWarning
from fragline.resources.runs import Finding, RunNews, Window
from fragline.resources.streams import Clip


class WebhookEvent(TypedDict):
    topic: str
    data: dict[str, Any]


class DatedWindow(Window):
    started_at: str | None


class _WhereAndWhen(TypedDict):
    stream: str | None
    camera: str | None
    labels: dict[str, str]
    recorded_at: str | None


class RunWebhookData(RunNews, _WhereAndWhen):
    pipeline_version: int
    batch_id: str | None
    window: NotRequired[DatedWindow | Window | None]
    output: NotRequired[Output | None]


class RunWebhook(TypedDict):
    topic: str
    data: RunWebhookData


class BatchWebhookData(PipelineBatch):
    batch_id: str
    at: str


class BatchWebhook(TypedDict):
    topic: str
    data: BatchWebhookData


class FileWebhookData(_WhereAndWhen):
    at: str
    file_id: str
    status: FileStatus
    filename: str
    previous_file_id: str | None
    duration_ms: int | None
    warnings: list[FileWarning]
    error: Failure | None


class FileWebhook(TypedDict):
    topic: str
    data: FileWebhookData


class ClipWebhookData(Clip):
    clip_id: str
    at: str


class ClipWebhook(TypedDict):
    topic: str
    data: ClipWebhookData


class StreamWebhookData(TypedDict):
    at: str
    stream: str
    last_seen_at: str


class StreamWebhook(TypedDict):
    topic: str
    data: StreamWebhookData


class FindingWebhookData(Finding):
    """Its URLs open with no key, until `urls_expire_at`."""

    batch_id: str | None
    urls_expire_at: str


class FindingWebhook(TypedDict):
    topic: str
    data: FindingWebhookData

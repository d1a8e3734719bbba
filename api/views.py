"""Rows as the resources that the API returns."""

from collections.abc import Sequence
from typing import cast

from fragline import resources
from store.access.audit import AuditEntry
from store.access.devices import owns
from store.access.keys import KeyWithOrg
from store.access.permissions import permissions_of
from store.access.shares import ShownShare, status_of
from store.access.tokens import SessionGrant
from store.clock.times import iso_time, iso_time_of_day, iso_time_of_day_or_none, iso_time_or_none
from store.database import Reader, present
from store.database.schema import (
    AttachmentRow,
    DeliveryRow,
    EndpointRow,
    FileRow,
    KeyRow,
    ReviewRow,
    StepRow,
    TaskRow,
    VersionRow,
    WebhookRow,
)
from store.files.clock_clues import ClockSource
from store.files.model import hold_on, previous_ids, shown_status
from store.files.quotas import Limit
from store.files.wall_clock import WallClock
from store.media.content import content_bytes
from store.runs.model import RunRecord
from store.runs.pipelines import Pipeline
from store.runs.results import window_of
from store.runs.reviews import decision_of
from store.streams import StreamState, is_connected
from store.webhooks.model import AlertRule


def pipeline(row: Pipeline) -> resources.Pipeline:
    return {
        "id": row.id,
        "name": row.name,
        "archived_at": iso_time_or_none(row.archived_at_ms),
        "created_at": iso_time(row.created_at_ms),
        "latest_version": {
            "version": row.latest_version,
            "digest": row.digest,
            "definition": row.definition,
            "created_at": iso_time(row.version_created_at_ms),
        },
        "promoted_version": {
            "version": row.promoted_version,
            "digest": row.promoted_digest,
            "definition": row.promoted_definition,
            "created_at": iso_time(row.promoted_created_at_ms),
        },
        "rollouts": row.rollouts or [],
    }


def version(row: VersionRow) -> resources.PipelineVersion:
    return {
        "version": row.version,
        "digest": row.digest,
        "definition": row.definition,
        "created_at": iso_time(row.created_at_ms),
    }


def run(record: RunRecord) -> resources.PipelineRun:
    row = record.run
    return {
        "id": row.id,
        "status": row.status,
        "pipeline_id": row.pipeline_id,
        "pipeline_version": row.pipeline_version,
        "file_id": row.file_id,
        "file_deleted": row.file_status == "deleted",
        "batch_id": row.batch_id,
        "external_id": row.external_id,
        "error": row.error,
        "cancel_requested_at": iso_time_or_none(row.cancel_requested_at_ms),
        "created_at": iso_time(row.created_at_ms),
        "started_at": iso_time_or_none(row.started_at_ms),
        "completed_at": iso_time_or_none(row.completed_at_ms),
        "steps": [_step(each) for each in record.steps],
    }


def _step(row: StepRow) -> resources.RunStep:
    return {
        "id": row.id,
        "step_key": row.key,
        "namespace": row.namespace,
        "type": row.type,
        "status": row.status,
        "attempt": row.attempt,
        "watermark_ms": row.watermark_ms,
        "failed_window_count": row.failed_window_count,
        "outage": row.outage,
        "error": row.error,
        "ready_at": iso_time_or_none(row.ready_at_ms),
        "started_at": iso_time_or_none(row.started_at_ms),
        "completed_at": iso_time_or_none(row.completed_at_ms),
        "deadline_at": iso_time_or_none(row.deadline_at_ms),
    }


def window_state(task: TaskRow) -> resources.WindowState:
    return {
        "window": window_of(task),
        "status": task.status,
        "attempt": task.attempt,
        "error": task.error,
    }


def files(reader: Reader, rows: Sequence[FileRow]) -> list[resources.File]:
    previous = previous_ids(reader, rows)
    return [file(row, previous.get(row.id)) for row in rows]


def file(row: FileRow, previous_id: str | None) -> resources.File:
    clock = WallClock.load(row.clock)
    span = clock.clues.excerpt_ms
    source = ClockSource(clock.source).name.lower() if clock.anchors else None
    shown: resources.File = {
        "id": row.id,
        "filename": row.filename,
        "type": "video",
        "status": shown_status(row),
        "byte_size": content_bytes(row),
        "fragment_count": row.fragment_count,
        "watermark_ms": row.watermark_ms,
        "duration_ms": row.duration_ms,
        "tracks": row.tracks,
        "warnings": row.warnings,
        "error": row.error,
        "created_at": iso_time(row.created_at_ms),
        "upload_method": row.upload_method or "fragments",
        "stream": row.stream,
        "camera": row.camera,
        "sibling_file_ids": row.sibling_ids or [],
        "labels": row.labels or {},
        "recorded_at": iso_time_of_day_or_none(row.recorded_at_ms),
        "previous_file_id": previous_id,
        "clock": [
            {"media_ms": media_ms, "at": iso_time_of_day(at_ms)}
            for media_ms, at_ms in clock.anchors
        ],
        "clock_source": cast(resources.ClockSource | None, source),
        "timezone": clock.clues.zone,
        "path": row.path,
        "source": None,
        "clip": {"id": row.clip_id, "sources": row.clip_sources or []} if row.clip_id else None,
        "excerpt": {"start_ms": span[0], "end_ms": span[1]} if span else None,
        "hold": None,
    }
    if hold := hold_on(row):
        shown["hold"] = resources.FileHold(
            file_id=hold["file_id"],
            reason=hold["reason"],
            placed_by=hold["placed_by"],
            placed_at=iso_time(hold["placed_at_ms"]),
        )
    if row.source_file_id:
        shown["source"] = resources.FileSource(
            file_id=row.source_file_id,
            run_id=present(row.source_run_id),
            step_key=present(row.source_step_key),
        )
    if row.upload_method == "whole":
        shown["byte_size"], shown["md5"] = present(row.total_bytes), row.md5
    if row.upload_method in ("whole", "tus"):
        shown["next_byte"] = row.received_bytes
    return shown


def attachment(row: AttachmentRow) -> resources.Attachment:
    return {
        "id": row.id,
        "name": row.name,
        "byte_size": row.byte_size,
        "sha256": row.sha256,
        "created_at": iso_time(row.created_at_ms),
    }


def stream(
    state: StreamState, run_id: str | None, key: KeyRow, now_ms: int
) -> resources.StreamStatus:
    row = state.stream
    file = state.file if state.file and owns(key, state.file) else None
    return {
        "file_id": file.id if file else None,
        "run_id": run_id if file else None,
        "connected": is_connected(row, now_ms),
        "watermark_ms": file.watermark_ms if file else 0,
        "error": row.error or (file.error if file else None),
    }


def namespace(step: StepRow) -> resources.FileNamespace:
    return {
        "namespace": step.namespace,
        "run_id": step.run_id,
        "step_run_id": step.id,
        "step_key": step.key,
        "type": step.type,
        "status": step.status,
    }


def endpoint(row: EndpointRow) -> resources.PipelineEndpoint:
    return {
        "id": row.id,
        "name": row.name,
        "url": row.url,
        "header_names": row.header_names,
        "timeout_ms": row.timeout_ms,
        "callback_timeout_ms": row.callback_timeout_ms,
        "max_concurrency": row.max_concurrency,
        "outage": row.outage,
        "archived_at": iso_time_or_none(row.archived_at_ms),
        "created_at": iso_time(row.created_at_ms),
    }


def review(row: ReviewRow) -> resources.PipelineReview:
    return {
        "id": row.id,
        "run_id": row.run_id,
        "file_id": row.file_id,
        "step_key": row.step_key,
        "status": row.status,
        "instructions": row.instructions,
        "input_namespaces": row.input_namespaces,
        "decision": decision_of(row),
        "decided_by": row.decided_by,
        "decided_at": iso_time_or_none(row.decided_at_ms),
        "reason": row.reason,
        "reviewed_kinds": row.kinds or [],
        "expires_at": iso_time(row.expires_at_ms),
        "created_at": iso_time(row.created_at_ms),
    }


def webhook(row: WebhookRow, error: str | None = None) -> resources.Webhook:
    rule = AlertRule(**row.alert_rule or {})
    return {
        "id": row.id,
        "url": row.url,
        "topics": row.topics,
        "kinds": [*rule.kinds],
        "min_confidence": rule.min_confidence,
        "streams": [*rule.streams],
        "cooldown_ms": rule.cooldown_ms,
        "error": error,
        "created_at": iso_time(row.created_at_ms),
    }


def delivery(row: DeliveryRow) -> resources.WebhookDelivery:
    return {
        "id": row.id,
        "topic": row.topic,
        "file_id": row.file_id,
        "status": row.status,
        "attempt": row.attempt,
        "response_status": row.response_status,
        "error": row.error,
        "created_at": iso_time(row.created_at_ms),
        "attempted_at": iso_time_or_none(row.attempted_at_ms),
        "next_attempt_at": iso_time_or_none(row.due_ms),
    }


def key(row: KeyRow) -> resources.ApiKey:
    return {
        "id": row.id,
        "name": row.name,
        "scope": row.scope,
        "streams": row.stream_globs or [],
        "pipelines": row.pipelines or [],
        "redacted_only": row.is_redacted_only,
        "created_at": iso_time(row.created_at_ms),
        "expires_at": iso_time_of_day_or_none(row.expires_at_ms),
        "last_used_at": iso_time_or_none(row.used_at_ms),
        "revoked_at": iso_time_or_none(row.revoked_at_ms),
    }


def share(row: ShownShare, url: str | None, now_ms: int) -> resources.Share:
    return {
        "id": row.id,
        "url": url,
        "status": status_of(row, now_ms),
        "file_id": row.file_id,
        "recipient": row.recipient,
        "allow_download": row.allows_download,
        "view_count": row.view_count,
        "last_viewed_at": iso_time_or_none(row.viewed_at_ms),
        "created_by": row.created_by,
        "created_at": iso_time(row.created_at_ms),
        "expires_at": iso_time_of_day(row.expires_at_ms),
        "revoked_at": iso_time_or_none(row.revoked_at_ms),
    }


def audit_entry(row: AuditEntry) -> resources.AuditEntry:
    return {
        "id": row.id,
        "at": iso_time(row.at_ms),
        "action": row.action,
        "actor": row.actor,
        "key_id": row.key_id,
        "address": row.address,
        "file_id": row.file_id,
        "filename": row.filename,
        "source_file_id": row.source_file_id,
        "details": row.details,
    }


def allowance(open_uploads: int, stored_bytes: int, limit: Limit) -> resources.Allowance:
    return {
        "open_uploads": open_uploads,
        "max_open_uploads": limit.open_uploads,
        "stored_bytes": stored_bytes,
        "max_stored_bytes": limit.stored_bytes,
        "max_requests_per_s": limit.requests_per_s,
    }


def session(key: KeyWithOrg, signed_in: SessionGrant) -> resources.Session:
    return {
        "key_id": key.id,
        "name": key.name,
        "organization": key.org_name,
        "scope": key.scope,
        "permissions": sorted(permissions_of(key)),
        "expires_at": iso_time(signed_in.expires_at_ms),
    }

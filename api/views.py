"""Rows as the resources that the API returns."""

from fragline import resources
from store.database import Record
from store.history import iso_time
from store.runs import RunRecord


def _time(time_ms: int | None) -> str | None:
    return None if time_ms is None else iso_time(time_ms)


def pipeline(row: Record) -> resources.Pipeline:
    return {
        "id": row.id,
        "name": row.name,
        "archived_at": _time(row.archived_at_ms),
        "created_at": iso_time(row.created_at_ms),
        "latest_version": {
            "version": row.latest_version,
            "digest": row.digest,
            "definition": row.definition,
            "created_at": iso_time(row.version_created_at_ms),
        },
    }


def version(row: Record) -> resources.PipelineVersion:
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
        "batch_id": None,
        "external_id": row.external_id,
        "error": row.error,
        "cancel_requested_at": _time(row.cancel_requested_at_ms),
        "created_at": iso_time(row.created_at_ms),
        "started_at": _time(row.started_at_ms),
        "completed_at": _time(row.completed_at_ms),
        "steps": [_step(each) for each in record.steps],
    }


def _step(row: Record) -> resources.RunStep:
    return {
        "id": row.id,
        "step_key": row.key,
        "namespace": row.namespace,
        "type": row.type,
        "status": row.status,
        "attempt": row.attempt,
        "watermark_ms": row.watermark_ms,
        "error": row.error,
        "ready_at": _time(row.ready_at_ms),
        "started_at": _time(row.started_at_ms),
        "completed_at": _time(row.completed_at_ms),
        "deadline_at": None,
    }


def file(row: Record) -> resources.File:
    return {
        "id": row.id,
        "filename": row.filename,
        "type": "video",
        "status": row.status,
        "byte_size": row.byte_size,
        "fragment_count": row.fragment_count,
        "watermark_ms": row.watermark_ms,
        "duration_ms": row.duration_ms,
        "tracks": row.tracks,
        "warnings": row.warnings,
        "error": row.error,
        "created_at": iso_time(row.created_at_ms),
    }


def namespace(step: Record) -> resources.FileNamespace:
    return {
        "namespace": step.namespace,
        "run_id": step.run_id,
        "step_run_id": step.id,
        "step_key": step.key,
        "type": step.type,
        "status": step.status,
    }

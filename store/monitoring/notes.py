"""What is counted and logged of a change once it has committed.

Errors go by their codes, as their messages can quote a user's service.
"""

import logging
from collections.abc import Mapping

from store.monitoring import metrics
from store.monitoring.log_fields import about

log = logging.getLogger(__name__)

# A callback can name any code, and each would be a series of its own.
_OWN_ENDPOINT_CODES = {
    *(f"endpoint_{end}" for end in ("timeout", "unreachable", "not_allowed", "not_found")),
    *("callback_timeout", "invalid_output", "input_too_large", "secret_unreadable"),
    *("lease_expired", "internal_error"),
}


def note_fragment(upload_method: str | None, byte_size: int) -> None:
    metrics.VERIFIED_FRAGMENTS.labels(upload_method or "fragments").inc()
    metrics.VERIFIED_BYTES.labels(upload_method or "fragments").inc(byte_size)


def note_file(file_id: str, event: str, code: str | None = None) -> None:
    metrics.FILES.labels(event).inc()
    log.info("File %s", event, extra=about(file_id=file_id, code=code))


def note_clip(clip_id: str, event: str) -> None:
    metrics.CLIPS.labels(event).inc()
    log.info("Clip %s", event, extra=about(clip_id=clip_id))


def note_run(status: str, has_ended: bool, fields: Mapping[str, object]) -> None:
    if has_ended:
        metrics.RUNS.labels(status).inc()
    log.info("Run %s", status, extra=about(**fields))


def note_attempt(
    step_type: str, outcome: str, code: str | None, lane: str, fields: Mapping[str, object]
) -> None:
    metrics.ATTEMPTS.labels(step_type, outcome).inc()
    if code and step_type == "endpoint":
        kind = code if code in _OWN_ENDPOINT_CODES else "endpoint_error"
        metrics.ENDPOINT_ERRORS.labels(lane, kind).inc()
    level = logging.INFO if code else logging.DEBUG
    log.log(level, "Attempt %s", outcome, extra=about(**fields, code=code))

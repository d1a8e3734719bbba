"""Findings, their series, and the alerts that they raise."""

from typing import Annotated

from sqlalchemy import Index, event

from store.database import text_index
from store.database.rows import (
    SERIAL,
    Json,
    JsonObject,
    Key,
    Row,
    partial_index,
    table,
)


class SeriesRow(Row):
    """All findings that are alike to a search. Its id is a hash of the rest."""

    id: Key[int]
    org_id: str
    stream: str | None
    camera: str | None
    kind: str
    label_bucket: int | None  # not the label, which would outlive its footage here
    confidence_tenths: int | None
    pipeline_id: str
    pipeline_version: int


series = table(
    "series",
    SeriesRow,
    Index("series_by_stream", "org_id", "stream"),
    Index("series_by_kind", "org_id", "kind"),
)


class FindingRow(Row):
    """An annotation in the output of a task that succeeded."""

    id: Annotated[Key[int], SERIAL]
    org_id: str
    series_id: int
    at_ms: int  # for a file with no clock, counted from when it was made
    file_id: str
    start_ms: int
    fingerprint: str  # the same in its twins, which other runs or windows reported
    run_id: str
    step_id: str
    core_start_ms: int
    label: Annotated[str, Json] | None
    confidence: float | None
    words: str | None  # of its text, as they are searched
    word_keys: str | None  # which the text index has of those
    annotation: JsonObject
    weight: int  # of twins, the heaviest counts, and then the newest
    corrected_by: str | None  # the id of the review step that replaced it


findings = table(
    "findings",
    FindingRow,
    Index("findings_by_series", "series_id", "at_ms", "id"),
    Index("findings_by_time", "org_id", "at_ms", "id"),
    Index("findings_by_file", "file_id", "start_ms", "fingerprint"),
)
event.listen(findings, "after_create", lambda _, connection, **__: text_index.create(connection))
event.listen(findings, "after_drop", lambda _, connection, **__: text_index.drop(connection))


class AlertRow(Row):
    """One event, as a webhook counts them. It grows by each finding that touches it."""

    id: Key[str]
    webhook_id: str
    subject: str  # a stream, or a file that is in none or has no clock
    kind: str
    camera: str | None
    label_bucket: int | None
    from_ms: int
    to_ms: int
    sent_for_ms: int | None  # when the finding that was sent was recorded
    file_id: str
    created_at_ms: int
    # While a window before it has yet to show whether it starts here.
    unsure_step_id: str | None
    first_finding: JsonObject | None


alerts = table(
    "alerts",
    AlertRow,
    Index("alerts_by_end", "webhook_id", "subject", "kind", "to_ms"),
    Index("alerts_by_file", "file_id"),
    Index("alerts_by_age", "created_at_ms"),
    partial_index("unsure_alerts", "unsure_step_id", where="unsure_step_id IS NOT NULL"),
)

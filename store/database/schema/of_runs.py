"""Pipelines, runs and their work."""

from sqlalchemy import Column, Index, Text

from fragline import resources as r
from store.database.rows import (
    Count,
    Flag,
    Json,
    JsonObject,
    Key,
    Row,
    Word,
    partial_index,
    status_check,
    table,
)
from store.database.schema.common import FileId, OrgId, PipelineId, RunId, StepId, TaskError
from store.states import RUN, STEP, TASK


class PipelineRow(Row):
    id: Key[str]
    org_id: OrgId
    name: str
    latest_version: int
    created_at_ms: int
    archived_at_ms: int | None
    promoted_version: Count  # which a run uses if it names none
    rollouts: list[r.Rollout] | None  # the newest first


pipelines = table(
    "pipelines",
    PipelineRow,
    Index("pipelines_by_org", "org_id", "id"),
    partial_index(
        "pipelines_by_name", "org_id", "name", where="archived_at_ms IS NULL", unique=True
    ),
)


class VersionRow(Row):
    pipeline_id: Key[PipelineId]
    version: Key[int]
    digest: str
    definition: JsonObject
    created_at_ms: int


versions = table(
    "versions", VersionRow, Index("versions_by_digest", "pipeline_id", "digest", unique=True)
)


class RunRow(Row):
    id: Key[str]
    org_id: OrgId
    pipeline_id: PipelineId
    pipeline_version: int
    file_id: FileId
    external_id: str | None
    status: r.RunStatus
    error: r.RunFailure | None
    late_count: int  # how many of the file's late spans it has been checked against
    event_count: int
    created_at_ms: int
    started_at_ms: int | None
    cancel_requested_at_ms: int | None
    completed_at_ms: int | None
    batch_id: str | None
    awaits_admission: Flag  # until its batch has room


runs = table(
    "runs",
    RunRow,
    partial_index("runs_by_batch", "batch_id", "id", where="batch_id IS NOT NULL"),
    partial_index(
        "open_runs_by_batch",
        *("batch_id", "awaits_admission", "id"),
        where="batch_id IS NOT NULL AND completed_at_ms IS NULL",
    ),
    Index("runs_by_org", "org_id", "id"),
    Index("runs_by_status", "org_id", "status", "id"),
    Index("runs_by_pipeline", "pipeline_id", "id"),
    Index("runs_by_file", "file_id", "id"),
    Index("runs_by_external_id", "org_id", "external_id", "id"),
    partial_index("open_runs", "file_id", where="completed_at_ms IS NULL"),
    status_check("runs", RUN.transitions),
)


class StepRow(Row):
    id: Key[str]
    run_id: RunId
    position: int
    key: str
    namespace: str
    type: str
    status: r.StepStatus
    attempt: int
    watermark_ms: int
    opened_count: int  # windows below this have a task that the scheduler has judged
    opened_ms: int  # where the last of them ends
    error: r.Failure | None
    ready_at_ms: int | None
    started_at_ms: int | None
    progress_at_ms: int | None
    completed_at_ms: int | None
    deadline_at_ms: int | None
    failed_window_count: Count
    outage: r.Outage | None  # while it waits for its endpoint, say, as the API gives it
    has_first_state: Flag  # an ordered step has learnt what the file before left it


steps = table(
    "steps",
    StepRow,
    Index("steps_by_run", "run_id", "position", unique=True),
    status_check("steps", STEP.transitions),
)


class FirstStateRow(Row):
    """What an ordered step was left by the file before."""

    step_id: Key[StepId]
    state: str  # JSON


first_states = table("first_states", FirstStateRow)


class TaskRow(Row):
    """One window of a segment step, or the whole of a file step."""

    step_id: Key[StepId]
    core_start_ms: Key[int]
    run_id: str
    window_index: int | None  # null for a file step
    start_ms: int
    end_ms: int
    status: r.StepStatus
    attempt: int
    attempts_before: int  # those made before the run was last retried
    expiry_count: int
    is_redelivery: bool
    queue_position: int | None  # while a worker may claim it
    due_ms: int | None  # when the scheduler must look: a lease or a wait ends, or a retry is due
    outcome: str | None  # what a worker reported, until the scheduler settles it
    late_count: int | None  # the file's, when the task first read media
    fragment_count: int | None  # likewise
    error: TaskError | None
    output_bytes: int
    queue: Word  # its endpoint's id or its function's, if it has one
    deadline_ms: int | None  # for its callback
    receipt: str | None  # a hash of what its endpoint last reported, to know a repeat
    refused_since_ms: int | None  # when an outage first turned it away
    live_at_ms: int | None  # when it was first queued, if it is a window of a live run
    is_ordered: Flag
    annotation_count: int | None  # of its output; null if that is from before findings were kept


tasks = table(
    "tasks",
    TaskRow,
    Column("output", Json),  # which is large, and so is no part of the row
    Column("state", Text),  # the JSON that it returned, while a later window may start from it
    partial_index("tasks_with_state", "step_id", "core_start_ms", where="state IS NOT NULL"),
    partial_index(
        "live_tasks",
        *("queue", "live_at_ms", "core_start_ms"),
        where="queue_position IS NOT NULL AND live_at_ms IS NOT NULL",
    ),
    Index("tasks_by_status", "step_id", "status", "core_start_ms"),
    partial_index("tasks_by_turn", "queue", "queue_position", where="queue_position IS NOT NULL"),
    partial_index(
        "tasks_by_run_turn", "run_id", "queue", "queue_position", where="queue_position IS NOT NULL"
    ),
    partial_index("tasks_by_due", "due_ms", where="due_ms IS NOT NULL"),
    partial_index("tasks_by_run_due", "run_id", "due_ms", where="due_ms IS NOT NULL"),
    status_check("tasks", TASK.transitions),
)


class FrameRow(Row):
    step_id: Key[StepId]
    t_ms: Key[int]
    core_start_ms: int  # of its task
    pts_ms: int
    blob_key: str
    blob_offset: int
    byte_size: int
    sha256: str | None


frames = table("frames", FrameRow)


class FunctionRow(Row):
    """A function that python steps may name, as workers say again and again that they have it."""

    name: Key[str]
    offered_until_ms: int


functions = table("functions", FunctionRow)

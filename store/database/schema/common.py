"""The references and conditions that several tables share."""

from typing import Annotated, NotRequired

from fragline import resources as r
from store.database.rows import (
    References,
)

INIT_INDEX = -1  # the init is stored as the fragment before the first
MOOV_INDEX = -2  # and before that, an ordinary MP4's index if it is kept apart from the content
# A query must have these very words for SQLite to use the index that has them.
IS_OPEN_UPLOAD = "status = 'receiving' AND (stage IS NULL OR stage <> 'processing')"
AWAITS_SETTINGS = "awaits_settings IS true"
IS_UNTALLIED = "tallied_status <> status"
IS_KEPT = "status <> 'deleted'"
IS_HELD = "hold IS NOT NULL OR inherited_hold IS NOT NULL"

OrgId = Annotated[str, References("orgs.id")]
FileId = Annotated[str, References("files.id")]
PipelineId = Annotated[str, References("pipelines.id")]
RunId = Annotated[str, References("runs.id")]
StepId = Annotated[str, References("steps.id")]


class TaskError(r.Failure):
    retry_after_ms: NotRequired[int]  # until the scheduler has settled the attempt

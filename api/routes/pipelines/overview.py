"""Summaries that a page needs in one request, however long the recording is."""

from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from api import views
from api.http.inputs import Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from fragline import resources as r
from fragline.outputs import Kind, Output
from fragline.validation import MAX_SAFE_INTEGER, Uuid
from store.access.devices import opens_stream
from store.clock.times import iso_time
from store.database import Reader
from store.database.schema import FileRow
from store.files.model import check_not_deleted, get_file
from store.media.clip import picture_times_ms
from store.runs import results
from store.runs.model import get_run, get_run_with_results
from store.runs.results import TaskOutput
from store.runs.reviews import get_review
from store.summaries import overview

routes = Routes()

_MAX_FRAME_TIMES_MS = 60_000
_TimeMs = Annotated[int, Field(ge=0, le=MAX_SAFE_INTEGER)]


class _Span(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start_ms: _TimeMs = 0
    end_ms: _TimeMs = MAX_SAFE_INTEGER

    def within(self, file: FileRow) -> tuple[int, int]:
        return self.start_ms, min(self.end_ms, file.duration_ms or file.watermark_ms)


class _Slots(_Span):
    count: int = Field(default=200, ge=1, le=200)


class _FrameSlots(_Slots):
    run_id: Uuid | None = None


class _Annotated(Paged):
    start_ms: _TimeMs = 0
    except_kind: Kind | None = None


class _Uploads(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file_id: list[Uuid] = Field(default=[], max_length=100)


class StepProgress(TypedDict):
    stretches: list[overview.WindowStretch]
    counts: dict[str, int]
    failures: list[r.WindowState]


class RunTimeline(TypedDict):
    """`expected_ms` guesses the length of an upload of known size, from what has arrived."""

    run: r.PipelineRun
    file: r.File
    expected_ms: int | None
    steps: dict[str, StepProgress]


class WindowAnnotations(TypedDict):
    window: r.Window | None
    annotations: list[dict[str, Any]]


class FilmstripFrame(TypedDict):
    t_ms: int
    step_run_id: str


class Filmstrip(TypedDict):
    frames: list[FilmstripFrame]


class FrameTimes(TypedDict):
    times_ms: list[int]


class ReviewInputs(TypedDict):
    metadata: dict[str, Output]


class StalledUpload(TypedDict):
    """`since` is when its last bytes came. Only a camera's live push can be `disconnected`."""

    file_id: str
    since: str
    cause: overview.StallCause


class StalledUploads(TypedDict):
    data: list[StalledUpload]


@routes.on("GET", "/pipeline-runs/{run_id}/timeline", needs="search")
async def get_pipeline_run_timeline(
    call: AuthenticatedRequest, query: Query[_Slots]
) -> Json[RunTimeline]:
    """By step key, the windows of the span in about `count` stretches, and the first failures."""

    def read(reader: Reader) -> RunTimeline:
        record = get_run(reader, call.org_id, call.id("run"))
        file, asked = get_file(reader, call.org_id, record.run.file_id), query.read()
        steps = {
            step.key: _progress(
                overview.progress_of(reader, step.id, asked.within(file), asked.count)
            )
            for step in record.steps
        }
        run, shown = views.run(record), views.files(reader, [file])[0]
        return {"run": run, "file": shown, "expected_ms": _expected_ms(file), "steps": steps}

    return json_reply(await call.database.read(read))


def _progress(found: overview.Progress) -> StepProgress:
    failures = [views.window_state(task) for task in found.failures]
    return {"stretches": found.stretches, "counts": found.counts, "failures": failures}


def _expected_ms(file: FileRow) -> int | None:
    if stated_ms := (file.indexing or {}).get("expected_ms"):
        return int(stated_ms)
    used_bytes = file.part_bytes if file.is_kept_whole else file.byte_size
    if not (file.total_bytes and used_bytes and file.watermark_ms):
        return None
    return file.watermark_ms * file.total_bytes // used_bytes


@routes.on("GET", "/pipeline-runs/{run_id}/annotations/{namespace}", needs="search")
async def list_pipeline_run_annotations(
    call: AuthenticatedRequest, query: Query[_Annotated]
) -> Json[r.Page[WindowAnnotations]]:
    """The windows that have any, from the first whose core starts at or after `start_ms`."""
    run = await call.database.read(get_run_with_results, call.org_id, call.id("run"))
    step, asked = (
        results.step_writing(run.steps, call.request.match_info["namespace"]),
        query.read(),
    )
    page = await call.database.read(
        overview.page_of_annotated, step.id, asked.start_ms, asked.by_number()
    )

    def found_in(row: TaskOutput) -> WindowAnnotations:
        kept = [each for each in row.output["annotations"] if each["kind"] != asked.except_kind]
        return {"window": results.window_of(row), "annotations": kept}

    return list_reply(map(found_in, page.rows), page)


async def _kept_file(call: AuthenticatedRequest) -> FileRow:
    return check_not_deleted(await call.database.read(get_file, call.org_id, call.id("file")))


@routes.on("GET", "/files/{file_id}/filmstrip", needs="watch")
async def get_file_filmstrip(
    call: AuthenticatedRequest, query: Query[_FrameSlots]
) -> Json[Filmstrip]:
    """About `count` sampled frames, spread over the span. `pipeline-frames` has their JPEGs."""
    file, asked = await _kept_file(call), query.read()
    span = (
        (asked.start_ms, asked.end_ms) if "end_ms" in asked.model_fields_set else asked.within(file)
    )
    rows = await call.database.read(overview.filmstrip, file.id, asked.run_id, span, asked.count)
    return json_reply({"frames": [{"t_ms": row.t_ms, "step_run_id": row.step_id} for row in rows]})


@routes.on("GET", "/files/{file_id}/frame-times", needs="watch")
async def get_file_frame_times(call: AuthenticatedRequest, query: Query[_Span]) -> Json[FrameTimes]:
    """When each picture starts, for at most a minute from `start_ms`."""
    file, asked = await _kept_file(call), query.read()
    span = (asked.start_ms, min(asked.end_ms, asked.start_ms + _MAX_FRAME_TIMES_MS))
    media = call.services.store.media
    return json_reply(
        {"times_ms": await picture_times_ms(media, file, span) if file.init_key else []}
    )


@routes.on("GET", "/pipeline-reviews/{review_id}/inputs", needs="list_reviews")
async def get_pipeline_review_inputs(call: AuthenticatedRequest) -> Json[ReviewInputs]:
    """What is to be reviewed, by namespace, with earlier reviews' corrections. At most 16 MiB."""
    review = await call.database.read(get_review, call.org_id, call.id("review"))
    if review.status != "pending":  # they hold its transcript
        call.check_may("search")
    check_not_deleted(await call.database.read(get_file, call.org_id, review.file_id))
    return json_reply({"metadata": await call.database.read(overview.inputs_of, review)})


@routes.on("GET", "/stalled-uploads", needs="search")
async def list_stalled_uploads(
    call: AuthenticatedRequest, query: Query[_Uploads]
) -> Json[StalledUploads]:
    """Those of the files that are open, and whose camera has left or which got nothing for 15 s."""
    asked = (call.org_id, query.read().file_id, call.database.clock())
    stalled: list[StalledUpload] = [
        {"file_id": file.id, "since": iso_time(file.updated_at_ms), "cause": cause}
        for file, cause in await call.database.read(overview.stalled_uploads, *asked)
        if opens_stream(call.key, file.stream)
    ]
    return json_reply({"data": stalled})

"""What the renders after a review will hide, apart from the annotations under review."""

from fragline import resources as r
from fragline.definitions import Step
from stepruntime.steps.redact_render.unchecked import unchecked_spans
from store.database import Reader
from store.database.schema import ReviewRow
from store.files.model import load_file
from store.runs.model import load_run
from store.runs.pipelines import load_definition


def renders_after(reader: Reader, review: ReviewRow) -> list[r.ReviewRender]:
    """Describe each `redact_render` that needs the review, directly or not."""
    run = load_run(reader, review.run_id)
    definition = load_definition(reader, run.pipeline_id, run.pipeline_version)
    file = load_file(reader, run.file_id)
    # A deleted file's outputs are gone, so nothing tells any more what was checked.
    track_kinds = set() if file.status == "deleted" else {each["type"] for each in file.tracks}
    return [
        _described(reader, run.id, step, track_kinds)
        for step in definition.steps.values()
        if step.type == "redact_render" and review.step_key in definition.upstream[step.key]
    ]


def _described(
    reader: Reader, run_id: str, render: Step, track_kinds: set[r.TrackType]
) -> r.ReviewRender:
    options = render.options
    by_track = unchecked_spans(reader, run_id, render.key) if track_kinds else {}

    def unchecked(kind: str) -> list[r.TimeSpan]:
        spans = by_track[kind] if kind in track_kinds else []
        return [{"start_ms": start_ms, "end_ms": end_ms} for start_ms, end_ms in spans]

    return {
        "step_key": render.key,
        "kinds": options["kinds"],
        "box_pad": options["box_pad"],
        "mute_pad_ms": options["mute_pad_ms"],
        "zones": options["zones"],
        "hides_unchecked": options.get("unchecked") != "keep",
        "unchecked": {"video": unchecked("video"), "audio": unchecked("audio")},
    }

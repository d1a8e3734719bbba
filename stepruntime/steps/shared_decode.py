"""In a decoder process: one pass over a span of video, for all the steps that look at it."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from fragline.definitions.step_types import STEP_TYPES
from fragline.outputs import Output
from stepruntime.decode.source import Picture, Source, Worker
from stepruntime.decode.video.showing import Showing
from stepruntime.decode.video.stretches import Stretch, stretches
from stepruntime.decode.video.viewer import Setting, Viewer
from stepruntime.errors import StepError
from stepruntime.process.protocol import VideoJob
from stepruntime.steps import module_of


def run_job(job: VideoJob, worker: Worker) -> list[Output | StepError]:
    beyond_ms = max(options.get("snap_ms", 0) for _, options in job.steps)
    with closing(Source(job.video, worker)) as source:
        rest = stretches(source.samples(job.video.clock.last_tick_by(job.core[1] + beyond_ms)))
        head, before = _up_to_core(job, rest)
        started = [
            _start(kind, Setting(job, number, STEP_TYPES[kind], options, source, before, worker))
            for number, (kind, options) in enumerate(job.steps)
        ]
        viewers = [each for each in started if isinstance(each, Viewer)]
        failures = Showing(job, source, worker, viewers).run(chain(head, rest))
    return [
        (failures.get(each) or _output_of(each)) if isinstance(each, Viewer) else each
        for each in started
    ]


def _start(step_type: str, setting: Setting) -> Viewer | StepError:
    """A model that does not load fails its own step, and not those that share the pass."""
    try:
        viewer: Viewer = module_of(step_type).Consumer(setting)
    except StepError as error:
        return error
    return viewer


def _up_to_core(job: VideoJob, rest: Iterator[Stretch]) -> tuple[list[Stretch], list[Picture]]:
    head: list[Stretch] = []
    before: list[Picture] = []
    for stretch in rest:
        head.append(stretch)
        early = [each for each in stretch.shown if job.video.clock.to_ms(each.start) < job.core[0]]
        before = (before + early)[-2:] if stretch.feed else []
        if len(early) < len(stretch.shown):
            break
    return head, before


def _output_of(viewer: Viewer) -> Output | StepError:
    try:
        output = viewer.finish()
    except StepError as error:
        return error
    if viewer.damaged_count:
        output["metadata"]["damaged_frames"] = viewer.damaged_count
    return output

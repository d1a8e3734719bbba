"""One pass over a span of video, for all the steps that look at it."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pkgutil import resolve_name

from fragline.outputs import Output
from stepruntime.errors import StepError
from stepruntime.messages import VideoJob
from stepruntime.source import Picture, Source, Worker
from stepruntime.video.decoder import Decoder
from stepruntime.video.stretches import Stretch, stretches
from stepruntime.video.viewer import Setting, Viewer

# Imported at first need, as the face detector brings onnxruntime.
_VIEWERS = {
    "sample_frames": "stepruntime.steps.sample_frames:FrameSampler",
    "detect_scenes": "stepruntime.steps.detect_scenes:SceneDetector",
    "detect_faces": "stepruntime.steps.detect_faces:FaceFinder",
}


def run_job(job: VideoJob, worker: Worker) -> list[Output | StepError]:
    beyond_ms = max(options.get("snap_ms", 0) for _, options in job.steps)
    with closing(Source(job.video, worker)) as source:
        rest = stretches(source.samples(job.video.clock.last_tick_by(job.core[1] + beyond_ms)))
        head, before = _up_to_core(job, rest)
        started = [
            _start(kind, Setting(job, number, options, source, before, worker))
            for number, (kind, options) in enumerate(job.steps)
        ]
        viewers = [each for each in started if isinstance(each, Viewer)]
        failures = _Pass(job, Decoder(source), viewers).run(chain(head, rest))
    return [
        (failures.get(each) or _output_of(each)) if isinstance(each, Viewer) else each
        for each in started
    ]


def _start(step_type: str, setting: Setting) -> Viewer | StepError:
    """A model that does not load fails its own step, and not those that share the pass."""
    try:
        viewer: Viewer = resolve_name(_VIEWERS[step_type])(setting)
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


class _Pass:
    def __init__(self, job: VideoJob, decoder: Decoder, viewers: list[Viewer]) -> None:
        self._job = job
        self._decoder = decoder
        self._viewers = viewers
        self._failures: dict[Viewer, StepError] = {}

    def run(self, all_stretches: Iterator[Stretch]) -> dict[Viewer, StepError]:
        for stretch in all_stretches:
            going_on = [viewer for viewer in self._viewers if viewer not in self._failures]
            if stretch.feed:
                self._show(stretch, {viewer: viewer.choose(stretch) for viewer in going_on})
            elif stretch.following:
                for viewer in going_on:
                    for picture in stretch.shown:
                        viewer.note_damage(picture)
            else:
                raise StepError("decode_failed", "The video has no keyframe to start from.")
        return self._failures

    def _show(self, stretch: Stretch, wants: dict[Viewer, set[int]]) -> None:
        wanted = set().union(*wants.values())
        if not wanted:
            return
        for picture, frame in self._decoder.decode(stretch, wanted):
            for viewer, numbers in wants.items():
                if picture.number in numbers:
                    numbers.remove(picture.number)
                    viewer.see(picture, frame, picture)
                    if frame.is_corrupt:
                        viewer.note_damage(picture)
        for viewer, numbers in wants.items():
            if numbers:
                self._mend(stretch, viewer, [p for p in stretch.shown if p.number in numbers])

    def _mend(self, stretch: Stretch, viewer: Viewer, missing: list[Picture]) -> None:
        """What stays on screen in place of a lost picture is the one before, or else the first."""
        for picture in missing:
            viewer.note_damage(picture)
        previous = None
        for current in self._decoder.decode(stretch, {p.number for p in stretch.shown}):
            if not viewer.takes_stand_ins:
                return
            while missing and missing[0].start < current[0].start:
                shown, frame = previous or current
                viewer.see(missing.pop(0), frame, shown)
            previous = current
        if previous:
            for picture in missing:
                viewer.see(picture, previous[1], previous[0])
        else:
            at_ms = max(0, self._job.video.clock.to_ms(stretch.shown[0].start))
            message = f"No picture from {at_ms} ms up to the next keyframe can be decoded."
            self._failures[viewer] = StepError("decode_failed", message)

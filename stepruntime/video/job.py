"""One pass over a span of video, for all the steps that look at it."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain

from fragline.outputs import Output
from stepruntime.errors import StepError
from stepruntime.messages import Jpeg, KeepFrames, VideoJob
from stepruntime.steps.detect_scenes import SceneDetector
from stepruntime.steps.sample_frames import FrameSampler
from stepruntime.video.decoder import Decoder
from stepruntime.video.source import Picture, Source, Worker
from stepruntime.video.stretches import Stretch, stretches
from stepruntime.video.viewer import Setting, Viewer

_VIEWERS: dict[str, type[Viewer]] = {"sample_frames": FrameSampler, "detect_scenes": SceneDetector}


def run_job(job: VideoJob, worker: Worker) -> list[Output | StepError]:
    def keep_frames(step_number: int, jpegs: list[Jpeg]) -> None:
        worker.ask(KeepFrames(step_number, jpegs))

    beyond_ms = max(options.get("snap_ms", 0) for _, options in job.steps)
    with closing(Source(job, worker)) as source:
        try:
            rest = stretches(source.pictures(job.clock.last_tick_by(job.core[1] + beyond_ms)))
            head, before = _up_to_core(job, rest)
            viewers = [
                _VIEWERS[kind](Setting(job, options, source, before, partial(keep_frames, number)))
                for number, (kind, options) in enumerate(job.steps)
            ]
            failures = _Pass(job, Decoder(job.track, source), viewers).run(chain(head, rest))
        except StepError as error:
            return [error] * len(job.steps)
    return [failures.get(viewer) or _output_of(viewer) for viewer in viewers]


def _up_to_core(job: VideoJob, rest: Iterator[Stretch]) -> tuple[list[Stretch], list[Picture]]:
    head: list[Stretch] = []
    before: list[Picture] = []
    for stretch in rest:
        head.append(stretch)
        early = [each for each in stretch.shown if job.clock.to_ms(each.start) < job.core[0]]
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
        for picture, frame in self._decoder.decode(stretch.feed, wanted):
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
        for current in self._decoder.decode(stretch.feed, {p.number for p in stretch.shown}):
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
            at_ms = max(0, self._job.clock.to_ms(stretch.shown[0].start))
            message = f"No picture from {at_ms} ms up to the next keyframe can be decoded."
            self._failures[viewer] = StepError("decode_failed", message)

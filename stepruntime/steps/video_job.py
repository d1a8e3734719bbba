"""In a decoder process: one pass over a span of video, for all the steps that look at it."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from fragline.definitions.step_types import STEP_TYPES
from fragline.outputs import Output
from stepruntime.decode.source import CodedPicture, ParentChannel, SampleSource
from stepruntime.decode.video.consumer import FrameConsumer, VideoStepContext
from stepruntime.decode.video.decode_units import DecodeUnit, decode_units
from stepruntime.decode.video.shared_decode import SharedDecode
from stepruntime.errors import StepError
from stepruntime.process.protocol import Returned, VideoJob
from stepruntime.steps import module_of


def run_job(job: VideoJob, parent: ParentChannel) -> list[Output | Returned | StepError]:
    beyond_ms = max(options.get("snap_ms", 0) for _, options in job.steps)
    with closing(SampleSource(job.video, parent)) as source:
        rest = decode_units(source.samples(job.video.clock.last_tick_by(job.core[1] + beyond_ms)))
        head, before = _up_to_core(job, rest)
        started = [
            _start(
                kind,
                VideoStepContext(job, number, STEP_TYPES[kind], options, source, before, parent),
            )
            for number, (kind, options) in enumerate(job.steps)
        ]
        consumers = [each for each in started if isinstance(each, FrameConsumer)]
        decode = SharedDecode(job, source, parent, consumers, chain(head, rest))
        for consumer in consumers:
            consumer.pull(decode)
        failures = decode.finish()
    return [
        (failures.get(each) or _output_of(each)) if isinstance(each, FrameConsumer) else each
        for each in started
    ]


def _start(step_type: str, context: VideoStepContext) -> FrameConsumer | StepError:
    # A model that does not load fails its own step, and not those that share the pass.
    try:
        consumer: FrameConsumer = module_of(step_type).Consumer(context)
    except StepError as error:
        return error
    return consumer


def _up_to_core(
    job: VideoJob, rest: Iterator[DecodeUnit]
) -> tuple[list[DecodeUnit], list[CodedPicture]]:
    head: list[DecodeUnit] = []
    before: list[CodedPicture] = []
    for unit in rest:
        head.append(unit)
        early = [each for each in unit.shown if job.video.clock.to_ms(each.start) < job.core[0]]
        before = (before + early)[-2:] if unit.feed else []
        if len(early) < len(unit.shown):
            break
    return head, before


def _output_of(consumer: FrameConsumer) -> Output | Returned | StepError:
    try:
        output = consumer.finish()
    except StepError as error:
        return error
    if consumer.damaged_count and not isinstance(output, Returned):
        output["metadata"]["damaged_frames"] = consumer.damaged_count
    return output

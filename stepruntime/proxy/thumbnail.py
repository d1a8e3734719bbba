"""A JPEG of what is on screen at one moment of a file."""

from collections import deque
from contextlib import closing

from stepruntime.decode.source import ParentChannel, SampleSource
from stepruntime.decode.video.decode_units import decode_units
from stepruntime.decode.video.decoder import Decoder
from stepruntime.decode.video.jpeg import JpegWriter
from stepruntime.errors import StepError
from stepruntime.process.protocol import ThumbnailJob


def make_thumbnail(job: ThumbnailJob, parent: ParentChannel) -> bytes:
    tick = job.video.clock.last_tick_by(job.t_ms)
    with closing(SampleSource(job.video, parent)) as source:
        units = [unit for unit in decode_units(source.samples(tick)) if unit.feed and unit.shown]
        begun = [unit for unit in units if unit.shown[0].start <= tick]
        for unit in begun[-1:] or units[:1]:
            shown = [each for each in unit.shown if each.start <= tick] or unit.shown[:1]
            decoder = Decoder(source)
            for wanted in (shown[-1:], shown):  # an earlier one stands in for a damaged picture
                last = deque(decoder.decode(unit, {each.number for each in wanted}), maxlen=1)
                if last:
                    return JpegWriter(job.video.track, job.max_width).encode(last[0][1])
    raise StepError("decode_failed", f"No picture at {job.t_ms} ms can be decoded.")

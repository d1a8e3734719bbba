"""Decodes an audio track into sound that is placed on the file's timeline."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext
from numpy.typing import NDArray

from stepruntime.decode.decoders import open_decoder
from stepruntime.decode.source import SampleSource, TimedSample
from stepruntime.errors import StepError

Samples = NDArray[np.float32]

# Those at which sound is encoded anew, for a conversion or a render.
AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
# Timestamps that stray less than this from the count of samples are jitter, not a gap.
_JITTER_S = 0.04


class Sound(NamedTuple):
    start: int  # in samples since the file's zero
    samples: Samples  # a row for each channel

    @property
    def end(self) -> int:
        return self.start + int(self.samples.shape[1])

    def within(self, start: int, end: int) -> "Sound":
        first = max(start, self.start)
        return Sound(first, self.samples[:, first - self.start : max(first, end) - self.start])


class AudioReader:
    def __init__(self, source: SampleSource) -> None:
        self.damaged_count = 0
        self._source = source
        self._decoders: dict[int, AudioCodecContext] = {}

    def sounds(self, coded: Iterable[TimedSample], rate: int, layout: str) -> Iterator[Sound]:
        """Yield sound in order and never overlapping. Hidden and damaged samples are left out."""
        end, track = 0, self._source.track_job
        for sound, sample in self._resampled(coded, rate, layout):
            if sample.start > sample.pts:
                end = max(end, round(_seconds(self._source, sample.start) * rate))
            until = min(sound.end, round(_seconds(self._source, sample.shown_until) * rate))
            if (rest := sound.within(end, until)).samples.size:
                yield rest
                end = rest.end
        if self.damaged_count and not end:
            raise StepError("decode_failed", f"The {track.track.codec} audio cannot be decoded.")

    def _resampled(
        self, coded: Iterable[TimedSample], rate: int, layout: str
    ) -> Iterator[tuple[Sound, TimedSample]]:
        """Yield each sound with the sample whose bounds say how much of it is heard."""
        run: _Run | None = None
        for sample in coded:
            start_s = _seconds(self._source, sample.pts)
            for frame in self._decode(sample):
                if run is None or not run.goes_on_with(frame, sample, start_s):
                    yield from run.add(None, run.sample) if run else ()
                    run = _Run(frame, sample, start_s, rate, layout)
                yield from run.add(frame, sample)
                start_s += frame.samples / frame.sample_rate
        yield from run.add(None, run.sample) if run else ()

    def _decode(self, sample: TimedSample) -> list[av.AudioFrame]:
        if sample.size == 0:
            return []  # an empty packet would mean the end of the stream
        if sample.description not in self._decoders:
            decoder = open_decoder(self._source.track_job.track, sample.description)
            assert isinstance(decoder, AudioCodecContext)
            self._decoders[sample.description] = decoder
        try:
            return self._decoders[sample.description].decode(av.Packet(self._source.data(sample)))
        except av.FFmpegError:
            self.damaged_count += 1
            return []


def _seconds(source: SampleSource, tick: int) -> float:
    clock = source.track_job.clock
    return (tick * clock.scale + clock.offset) / clock.rate


def _kind_of(frame: av.AudioFrame) -> tuple[object, ...]:
    return frame.format.name, frame.layout.name, frame.sample_rate


class _Run:
    """Frames of one format and one edit that follow each other without a jump."""

    def __init__(
        self, first: av.AudioFrame, sample: TimedSample, start_s: float, rate: int, layout: str
    ) -> None:
        self.sample = sample  # the latest
        self._kind = _kind_of(first)
        self._end_s = start_s
        self._position = round(start_s * rate)
        self._resampler = av.AudioResampler("fltp", layout, rate)

    def goes_on_with(self, frame: av.AudioFrame, sample: TimedSample, start_s: float) -> bool:
        is_alike = _kind_of(frame) == self._kind and sample.shown_until == self.sample.shown_until
        return is_alike and abs(start_s - self._end_s) < _JITTER_S

    def add(
        self, frame: av.AudioFrame | None, sample: TimedSample
    ) -> Iterator[tuple[Sound, TimedSample]]:
        self.sample = sample
        if frame:
            frame.pts, frame.time_base = None, Fraction(1, frame.sample_rate)
            self._end_s += frame.samples / frame.sample_rate
        for resampled in self._resampler.resample(frame):
            samples = np.nan_to_num(resampled.to_ndarray().astype(np.float32), posinf=0, neginf=0)
            yield Sound(self._position, samples), sample
            self._position += resampled.samples

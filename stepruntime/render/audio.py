"""The render's sound: the first audio track as AAC, silent where the plan says."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext

from fragline.mp4.movie import Edits
from fragline.spans import Span
from stepruntime.decode.audio import AAC_RATES, AudioReader, Sound
from stepruntime.decode.source import SampleSource
from stepruntime.process.render_plan import RenderPlan
from stepruntime.render.encoders import audio_encoder
from stepruntime.render.fragments import Packet

_LAYOUTS = {1: "mono", 6: "5.1"}
_PRIMING = 1024  # samples that the encoder puts before the first
_BITS_A_SAMPLE = 2  # 96 kb/s for a channel at 48 kHz
_LONGEST_FILL_S = 1  # a longer gap stays a gap
_LONGEST_LEAD_S = 60  # silence fills it, as players misjudge the length of a track that starts late
_FADE_MS = 5  # outside a muted span, or its edges would click


class AudioRender:
    def __init__(self, source: SampleSource, plan: RenderPlan) -> None:
        self.reader = AudioReader(source)
        self._source, self._plan = source, plan
        stored = source.track_job.track
        given = stored.entries[0]
        self._rate = given.sample_rate if given.sample_rate in AAC_RATES else 48_000
        self._layout = _LAYOUTS.get(given.channels, "stereo")
        bit_rate = self._rate * _BITS_A_SAMPLE * av.AudioLayout(self._layout).nb_channels
        self._setup = (self._rate, self._layout, bit_rate)
        self.track = replace(
            stored,
            id=2,
            timescale=self._rate,
            entries=(audio_encoder(*self._setup)[1],),
            stsd_version=0,
            edits=Edits(Fraction(0), _PRIMING),
        )

    def packets(self) -> Iterator[Packet]:
        clock = self._source.track_job.clock
        checked = (
            each
            for each in self._source.samples()
            if self._plan.was_checked(
                "audio", clock.to_ms(each.start), each.segment.fragment_number
            )
        )
        run: _Run | None = None
        for sound in self.reader.sounds(checked, self._rate, self._layout):
            if run is None or sound.start - run.end > _LONGEST_FILL_S * self._rate:
                yield from run.finish() if run else ()
                is_near_zero = run is None and 0 < sound.start <= _LONGEST_LEAD_S * self._rate
                run = _Run(audio_encoder(*self._setup)[0], 0 if is_near_zero else sound.start)
            yield from run.add(muted(sound, self._plan.mutes, self._rate))
        yield from run.finish() if run else ()


def muted(sound: Sound, mutes: Sequence[Span], rate: int) -> Sound:
    first_ms, last_ms = sound.start * 1000 / rate - _FADE_MS, sound.end * 1000 / rate + _FADE_MS
    first = bisect_right(mutes, first_ms, key=lambda span: span[1])
    samples = sound.samples
    for start_ms, end_ms in mutes[first : bisect_right(mutes, last_ms, key=lambda span: span[0])]:
        times_ms = np.arange(sound.start, sound.end) * 1000 / rate
        away_ms = np.maximum(start_ms - times_ms, times_ms - end_ms)
        samples = samples * np.clip(away_ms / _FADE_MS, 0, 1).astype(np.float32)
    return Sound(sound.start, samples)


class _Run:
    """Sound without a gap, through one encoder."""

    def __init__(self, encoder: AudioCodecContext, start: int) -> None:
        self.end = self._decode_time = start
        self._encoder = encoder

    def add(self, sound: Sound) -> Iterator[Packet]:
        samples = np.pad(sound.samples, ((0, 0), (sound.start - self.end, 0)))
        frame = av.AudioFrame.from_ndarray(samples, "fltp", self._encoder.layout.name)
        frame.sample_rate, frame.time_base = self._encoder.sample_rate, self._encoder.time_base
        frame.pts, self.end = self.end, sound.end
        return self._take(self._encoder.encode(frame))

    def finish(self) -> Iterator[Packet]:
        return self._take(self._encoder.encode(None))

    def _take(self, packets: Iterable[Any]) -> Iterator[Packet]:
        for packet in packets:
            duration = packet.duration or _PRIMING
            yield Packet(self._decode_time, duration, 0, True, bytes(packet))
            self._decode_time += duration

"""Sound as AAC, for a proxy or for a player's segment. It is silent where the file has none."""

from contextlib import closing
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np

from fragline.mp4.codecs import SampleEntry
from fragline.mp4.movie import Edits, Track
from fragline.spans import Span
from stepruntime.decode.audio import AudioReader, Samples
from stepruntime.decode.source import ParentChannel, SampleSource
from stepruntime.errors import StepError
from stepruntime.process.protocol import AUDIO_LEAD_MS, AacJob
from stepruntime.render.encoders import audio_encoder
from stepruntime.render.fragments import Packet

_RATE, _BIT_RATE = 48_000, 128_000
_PACKET_SAMPLES = 1024  # the encoder also puts this many before the first
_FRAMES_AROUND = 2
_LAYOUTS = {1: "mono", 2: "stereo"}


def encode_audio(source: SampleSource, span: Span) -> tuple[Track, list[Packet]]:
    """Return the proxy's audio track and its packets."""
    stored, (start, end) = source.track_job.track, (time_ms * _RATE // 1000 for time_ms in span)
    samples = np.zeros((2, end - start), np.float32)
    _fill(samples, source, start, _RATE)
    entry, frames = _encoded(samples, _RATE)
    packets = [
        Packet(number * _PACKET_SAMPLES, _PACKET_SAMPLES, 0, True, data)
        for number, data in enumerate(frames)
    ]
    edits = Edits(Fraction(0), _PACKET_SAMPLES)
    track = replace(stored, id=2, timescale=_RATE, entries=(entry,), stsd_version=0, edits=edits)
    return track, packets


def encode_frames(job: AacJob, parent: ParentChannel) -> list[bytes]:
    """Return frames that join those beside them, as the encoder hears the sound around them too."""
    shape = (job.channels, (job.frame_count + 2 * _FRAMES_AROUND) * _PACKET_SAMPLES)
    samples, start = np.zeros(shape, np.float32), job.start - _FRAMES_AROUND * _PACKET_SAMPLES
    try:
        with closing(SampleSource(job.audio, parent)) as source:
            _fill(samples, source, start, job.sample_rate)
    except StepError as error:
        if error.code != "decode_failed":  # which must not stop the picture from playing
            raise
    return _encoded(samples, job.sample_rate)[1][1 + _FRAMES_AROUND :][: job.frame_count]


def _fill(samples: Samples, source: SampleSource, start: int, rate: int) -> None:
    end, clock = start + samples.shape[1], source.track_job.clock
    times_ms = (start * 1000 // rate - AUDIO_LEAD_MS, -(-end * 1000 // rate))
    from_tick, last_tick = map(clock.last_tick_by, times_ms)
    coded = (s for s in source.samples(last_tick) if s.end > from_tick and s.start < last_tick)
    for sound in AudioReader(source).sounds(coded, rate, _LAYOUTS[len(samples)]):
        if (part := sound.within(start, end)).samples.size:
            samples[:, part.start - start : part.end - start] = part.samples


def _encoded(samples: Samples, rate: int) -> tuple[SampleEntry, list[bytes]]:
    layout = _LAYOUTS[len(samples)]
    encoder, entry = audio_encoder(rate, layout, min(_BIT_RATE, 4 * rate * len(samples)))
    frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
    frame.sample_rate, frame.time_base, frame.pts = rate, encoder.time_base, 0
    return entry, [*map(bytes, encoder.encode(frame)), *map(bytes, encoder.encode(None))]

"""A proxy's sound: stereo AAC for the whole span, silent where the file has none."""

from dataclasses import replace
from fractions import Fraction

import av
import numpy as np

from fragline.mp4.movie import Edits, Track
from fragline.spans import Span
from stepruntime.decode.audio import AudioReader
from stepruntime.decode.source import SampleSource
from stepruntime.process.protocol import AUDIO_LEAD_MS
from stepruntime.render.encoders import audio_encoder
from stepruntime.render.fragments import Packet

_RATE, _BIT_RATE = 48_000, 128_000
_PACKET_SAMPLES = 1024  # the encoder also puts this many before the first


def encode_audio(source: SampleSource, span: Span) -> tuple[Track, list[Packet]]:
    """Return the proxy's audio track and its packets."""
    stored, clock = source.track_job.track, source.track_job.clock
    from_tick, last_tick = map(clock.last_tick_by, (span[0] - AUDIO_LEAD_MS, span[1]))
    coded = (s for s in source.samples(last_tick) if s.end > from_tick and s.start < last_tick)
    start, end = (time_ms * _RATE // 1000 for time_ms in span)
    samples = np.zeros((2, end - start), np.float32)
    for sound in AudioReader(source).sounds(coded, _RATE, "stereo"):
        if (part := sound.within(start, end)).samples.size:
            samples[:, part.start - start : part.end - start] = part.samples
    encoder, entry = audio_encoder(_RATE, "stereo", _BIT_RATE)
    frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
    frame.sample_rate, frame.time_base, frame.pts = _RATE, encoder.time_base, 0
    packets = [
        Packet(number * _PACKET_SAMPLES, _PACKET_SAMPLES, 0, True, bytes(packet))
        for number, packet in enumerate([*encoder.encode(frame), *encoder.encode(None)])
    ]
    edits = Edits(Fraction(0), _PACKET_SAMPLES)
    track = replace(stored, id=2, timescale=_RATE, entries=(entry,), stsd_version=0, edits=edits)
    return track, packets

"""One proxy, from the stored tracks to the bytes of an ordinary MP4."""

from contextlib import closing
from fractions import Fraction

from fragline.mp4.movie import Track
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.write import PlainTrack, plain_header
from stepruntime.decode.source import ParentChannel, SampleSource
from stepruntime.errors import StepError
from stepruntime.process.protocol import ProxyJob
from stepruntime.proxy.audio import encode_audio
from stepruntime.proxy.video import encode_video
from stepruntime.render.fragments import Packet


def make_proxy(job: ProxyJob, parent: ParentChannel) -> bytes:
    """Return an MP4 whose time zero is the start of the job's span."""
    encoded: list[tuple[Track, list[Packet]]] = []
    # The sound is small and goes first, so that a player need not jump ahead for it.
    if job.audio:
        try:
            with closing(SampleSource(job.audio, parent)) as source:
                encoded.append(encode_audio(source, job.span))
        except StepError as error:
            # Sound that no decoder reads must not cost the picture. No render carries it either.
            if not (job.video and error.code == "decode_failed"):
                raise
    if job.video:
        with closing(SampleSource(job.video, parent)) as source:
            encoded.append(encode_video(source, job.span))
    return _as_mp4(encoded, Fraction(job.span[1] - job.span[0], 1000))


def _as_mp4(encoded: list[tuple[Track, list[Packet]]], length_s: Fraction) -> bytes:
    tracks, data_bytes = [], 0
    for track, packets in encoded:
        samples = (Sample(0, len(p.data), p.duration, 0, p.is_keyframe, 1) for p in packets)
        run = TrackRun.of(track.id, None, samples)
        run.offsets = [data_bytes]
        data_bytes += sum(run.sizes)
        tracks.append(PlainTrack(track, [run], length_s))
    header = plain_header(sorted(tracks, key=lambda each: each.track.id), 1000, data_bytes)
    return b"".join([header, *(packet.data for _, packets in encoded for packet in packets)])

"""Arrays from the JPEGs and the sound that an endpoint fetches. Only these need a decoder."""

from collections.abc import Iterable, Iterator
from io import BytesIO

from fragline.endpoint.work import Array
from fragline.errors import FraglineError

try:
    import av
    import numpy as np

    from fragline.containers import open_container
except ImportError as error:
    advice = "pip install 'fragline-client[arrays]'"
    raise FraglineError(f"Frames as arrays, and sound, need PyAV and NumPy: {advice}") from error


def array_of(jpeg: bytes) -> Array:
    (frame,) = av.CodecContext.create("mjpeg", "r").decode(av.Packet(jpeg))
    return frame.to_ndarray(format="rgb24")


def filled(pieces: Iterable[tuple[int, Array]], count: int) -> Array:
    """Return so many samples of two channels: each piece from its position on, and else silence.

    A piece of one channel is heard on both.
    """
    rows = np.zeros((2, count), np.float32)
    for position, samples in pieces:
        first, end = max(0, position), min(count, position + samples.shape[1])
        if first < end:
            rows[:, first:end] = samples[:, first - position : end - position]
    return rows


def sounds_of(mp4: bytes, rate: int) -> Iterator[tuple[int, Array]]:
    """Yield the pieces of an MP4's first sound track, each with its position."""
    with open_container(BytesIO(mp4), "mp4") as container:
        stream = container.streams.audio[0]
        resampler = av.AudioResampler("fltp", "mono" if stream.channels == 1 else "stereo", rate)
        for packet in container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                continue
            for frame in [*frames, *[None] * (packet.size == 0)]:
                for each in resampler.resample(frame):
                    yield round((each.time or 0) * rate), each.to_ndarray()

"""Clips in which each frame shows its own number, over noise in which a blur shows anywhere."""

import io
from fractions import Fraction
from functools import cache

import av
import numpy as np

from tests.support.media import FRAGMENTED

WIDTH, HEIGHT = 320, 192
BITS = 10  # cells along the top edge, the lowest bit first
BAND_HEIGHT = 16
RATE = Fraction(30000, 1001)

_TUNING = {
    "libx264": {"x264-params": "keyint=30:scenecut=0:bframes=2:b-adapt=0"},
    "libx265": {"x265-params": "log-level=none:keyint=30:bframes=3:open-gop=1:pools=none"},
}


@cache
def numbered_clip(codec="libx264", seconds=6, pixel_format="yuv420p"):
    """With B-frames, at 29.97 frames a second. A tone sounds in each odd second."""
    out = io.BytesIO()
    cells = np.random.default_rng(1).integers(0, 2, (HEIGHT // 4, WIDTH // 4), np.uint8) * 255
    picture = cells.repeat(4, axis=0).repeat(4, axis=1)
    with av.open(out, "w", format="mp4", options={"movflags": FRAGMENTED + "+delay_moov"}) as mp4:
        options = {"preset": "ultrafast", "crf": "20", **_TUNING[codec]}
        video = mp4.add_stream(codec, rate=RATE, options=options)
        video.width, video.height, video.pix_fmt = WIDTH, HEIGHT, pixel_format
        sound = mp4.add_stream("aac", rate=32_000, layout="mono")
        for number in range(round(seconds * 30)):
            bits = (number >> np.arange(BITS) & 1) * 255
            picture[:BAND_HEIGHT] = bits.repeat(WIDTH // BITS)
            frame = av.VideoFrame.from_ndarray(picture, "gray")
            frame.pts, frame.time_base = number, 1 / RATE
            mp4.mux(video.encode(frame))
            if number % 30 == 0:
                mp4.mux(sound.encode(_second_of_sound(number // 30, sound.rate)))
        for stream in mp4.streams:
            mp4.mux(stream.encode(None))
    return out.getvalue()


def _second_of_sound(second, rate):
    wave = np.sin(np.arange(rate, dtype=np.float32) / 10) / 4 * (second % 2)
    frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = rate, second * rate, Fraction(1, rate)
    return frame


def number_on(gray):
    """Read the number off a picture of such a clip, at any size."""
    height, width = gray.shape
    row = gray[height * BAND_HEIGHT // HEIGHT // 2]
    return sum(int(row[int((bit + 0.5) * width / BITS)] > 128) << bit for bit in range(BITS))

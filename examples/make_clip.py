"""Draws a short drive as an ordinary MP4, with a cut every five seconds.

python examples/make_clip.py drive.mp4
"""

import sys
from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT, FRAMES_PER_S, LENGTH_S, SCENE_S = 640, 360, 30, 15, 5
SKY_LAND_ROAD = [
    ((150, 205, 255), (130, 190, 100), (150, 150, 155)),
    ((10, 12, 45), (8, 25, 15), (25, 25, 30)),
    ((255, 190, 130), (200, 160, 100), (130, 120, 120)),
]


def draw(time_s: float) -> NDArray[np.uint8]:
    sky, land, road = SKY_LAND_ROAD[int(time_s // SCENE_S) % len(SKY_LAND_ROAD)]
    nearness = np.linspace(0.01, 1, HEIGHT // 2)[:, None]  # of each row below the horizon
    sideways = np.abs(np.linspace(-1, 1, WIDTH)) / nearness
    picture = np.full((HEIGHT, WIDTH, 3), sky, np.uint8)
    ground = picture[HEIGHT // 2 :]
    ground[:] = land
    ground[sideways < 0.8] = road
    ground[(sideways < 0.02) & ((1 / nearness + 3 * time_s) % 1 < 0.5)] = 240
    return picture


def main(path: str) -> None:
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "g": str(FRAMES_PER_S)}
        stream = container.add_stream("libx264", rate=FRAMES_PER_S, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for number in range(LENGTH_S * FRAMES_PER_S):
            frame = av.VideoFrame.from_ndarray(draw(number / FRAMES_PER_S), "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, FRAMES_PER_S)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])

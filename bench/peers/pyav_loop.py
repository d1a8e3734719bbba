"""The loop that one would write by hand: an RGB array, 640 wide, five times a second."""

import sys
import time

import av

started_s, count = time.process_time(), 0
with av.open(sys.argv[1], "r") as container:
    stream = container.streams.video[0]
    stream.thread_count = 1
    scaler = av.video.reformatter.VideoReformatter()
    for number, frame in enumerate(container.decode(stream)):
        if number % 6 == 0:
            count += scaler.reformat(frame, 640, 360, "rgb24").to_ndarray().shape == (360, 640, 3)
print(count, time.process_time() - started_s)

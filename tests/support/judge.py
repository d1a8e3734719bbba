"""The ffmpeg program as an independent judge of frames and cuts."""

import re
import subprocess

import numpy as np

from tests.support.media import need_ffmpeg

SIZE = {"width": 64, "height": 64}


def ffmpeg(*arguments):
    need_ffmpeg()
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def picture_each_second(path, early_ms=0, colours="null"):
    """Upright and small. The first is at the file's zero, even if the video starts later."""
    each_second = f"setpts=PTS-{early_ms / 1000}/TB,fps=1:round=up:start_time=0"
    filters = f"{each_second},{colours},scale=64:64:flags=area"
    raw = ffmpeg("-i", path, "-an", "-vf", filters, "-pix_fmt", "gray", "-f", "rawvideo", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, 64, 64)


def scene_scores(path):
    """Each picture's time in milliseconds, and its score."""
    filters = "select='gte(scene,0)',metadata=print:key=lavfi.scene_score:file=-"
    text = ffmpeg("-i", path, "-an", "-vf", filters, "-f", "null", "-").decode()
    pairs = re.findall(r"pts_time:(\S+)\s+lavfi.scene_score=(\S+)", text)
    return [(float(time_s) * 1000, float(score)) for time_s, score in pairs]


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()

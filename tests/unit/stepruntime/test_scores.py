import gc
from itertools import pairwise

import av
import numpy as np
import pytest
from av.filter import Graph

from stepruntime.decode.video.scores import CutScorer

FORMATS = ["yuv420p", "yuvj420p", "yuv422p", "yuv444p", "yuv420p10le", "yuv444p10le", "gray"]


def noisy_frames(pixel_format, count=30, width=322, height=290):
    random = np.random.default_rng(1)
    for _ in range(count):
        low = random.integers(0, 250)
        gray = random.integers(low, random.integers(low + 1, 257), (height, width), np.uint8)
        yield av.VideoFrame.from_ndarray(gray, "gray").reformat(format=pixel_format)


def plain_scores(frames):
    def levels(frame):
        plane, bits = frame.planes[0], frame.format.components[0].bits
        rows = np.frombuffer(plane, f"u{-(-bits // 8)}").reshape(plane.height, -1)
        return rows[:, : plane.width] / (1 << (bits - 8))

    changes = [0, 0, *np.abs(np.diff([*map(levels, frames)], axis=0)).mean(axis=(1, 2))]
    return [min(b, abs(b - a), 100) / 100 for a, b in pairwise(changes)]


def cut_scores(frames, threshold):
    return [*map(CutScorer(threshold).cut_score, frames)]


@pytest.mark.parametrize("pixel_format", FORMATS)
def test_a_threshold_at_a_score_is_reached_and_one_just_over_is_not(pixel_format):
    frames = [*noisy_frames(pixel_format)]
    scores = plain_scores(frames)
    for score in scores[1:]:
        for threshold in (score - 1e-9, score + 1e-9):
            expected = [each if each >= threshold else None for each in scores]
            assert cut_scores(frames, threshold) == pytest.approx(expected, abs=1e-12)


def test_a_change_of_size_is_no_cut_and_scoring_starts_afresh():
    large, small = [*noisy_frames("yuv420p", 5)], [*noisy_frames("yuv420p", 5, 64, 48)]
    assert cut_scores(large + small, 0.01) == cut_scores(large, 0.01) + cut_scores(small, 0.01)


def test_pictures_are_compared_across_a_change_of_format():
    pairs = zip(noisy_frames("yuv420p"), noisy_frames("yuv444p"), strict=True)
    frames = [pair[number // 3 % 2] for number, pair in enumerate(pairs)]
    expected = [each if each >= 0.2 else None for each in plain_scores(frames)]
    assert cut_scores(frames, 0.2) == pytest.approx(expected, abs=1e-12)


def test_a_scorer_leaves_no_filters_with_their_pictures_to_the_collector():
    def graph_count():
        return sum(type(each) is Graph for each in gc.get_objects())

    gc.disable()
    try:
        before = graph_count()
        cut_scores(noisy_frames("yuv420p", 3), 0.3)
        assert graph_count() == before
    finally:
        gc.enable()

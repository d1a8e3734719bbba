from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fragline.definitions import WindowShape
from windower.rule import cut_windows

pytestmark = pytest.mark.embedded_only  # none of it touches a service

SHAPES = st.integers(1000, 6000).flatmap(
    lambda window_ms: st.builds(WindowShape, st.just(window_ms), st.integers(0, window_ms // 2))
)
BOUNDARIES = st.lists(st.integers(1, 4000), max_size=40).map(lambda steps: list(accumulate(steps)))


def test_an_example():
    #  0    900   1800       3100   4000    5200  5250
    #  |--------- window 0 ---|
    #             |··········|---- window 1 --|
    #                               |·········|-2-|
    cut = cut_windows(WindowShape(2000, 1000), None, [900, 1800, 3100, 4000, 5200], 5250)
    assert list(cut) == [(0, 0, 0, 3100), (1, 1800, 3100, 5200), (2, 4000, 5200, 5250)]


@given(SHAPES, BOUNDARIES, st.integers(0, 3000))
def test_cores_cover_the_file_exactly_once_and_follow_the_rule(shape, boundaries, tail_ms):
    end_ms = max(boundaries, default=1) + tail_ms
    windows = list(cut_windows(shape, None, boundaries, end_ms))
    assert [window.number for window in windows] == list(range(len(windows)))
    assert (windows[0].core_start_ms, windows[-1].end_ms) == (0, end_ms)
    assert all(first.end_ms == second.core_start_ms for first, second in pairwise(windows))
    for _, start_ms, cut_ms, until_ms in windows:
        assert cut_ms < until_ms
        assert until_ms == min([b for b in boundaries if b >= cut_ms + shape.window_ms] + [end_ms])
        assert start_ms == max([b for b in boundaries if b <= cut_ms - shape.overlap_ms] + [0])


@given(SHAPES, BOUNDARIES, st.lists(st.integers(0, 40)))
def test_stopping_and_starting_again_changes_nothing(shape, boundaries, stops):
    end_ms, windows = max(boundaries, default=0) + 1, []
    for count, sealed_ms in [*((stop, None) for stop in sorted(stops)), (40, end_ms)]:
        previous = windows[-1] if windows else None
        known = [b for b in boundaries[:count] if not previous or b >= previous.start_ms]
        windows += cut_windows(shape, previous, known, sealed_ms)
    assert windows == list(cut_windows(shape, None, boundaries, end_ms))

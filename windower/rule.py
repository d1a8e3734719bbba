"""Where windows are cut, which depends on the boundaries alone. See docs/reference/time.md."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fragline.definitions import WindowShape


class Window(NamedTuple):
    number: int
    start_ms: int
    core_start_ms: int
    end_ms: int


def cut_windows(
    shape: WindowShape, previous: Window | None, boundaries_ms: Iterable[int], end_ms: int | None
) -> Iterator[Window]:
    """Yield the windows after `previous`.

    `boundaries_ms` rise, and include every one from the start of `previous` on. `end_ms` is the
    file's end once it is sealed.
    """
    number, cut_ms = (previous.number + 1, previous.end_ms) if previous else (0, 0)
    starts_ms = [0]  # where the window in the making may start

    def window_until(until_ms: int) -> Window:
        del starts_ms[: max(0, bisect_right(starts_ms, cut_ms - shape.overlap_ms) - 1)]
        return Window(number, starts_ms[0], cut_ms, until_ms)

    for boundary_ms in boundaries_ms:
        starts_ms.append(boundary_ms)
        if boundary_ms >= cut_ms + shape.window_ms:
            yield window_until(boundary_ms)
            number, cut_ms = number + 1, boundary_ms
    if end_ms is not None and end_ms > cut_ms:
        yield window_until(end_ms)

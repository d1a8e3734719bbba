"""Clips with a real face at known places, and a judge of their copies that uses no detector."""

from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

_HEAD = (0.244, 0.14, 0.681, 0.917)  # of the source's first picture, in shares
_FEATURES = 0.25  # the rim of a head that is hair and background


class Case(NamedTuple):
    head_px: int = 96
    turns: int = 0
    shown_count: int = 10  # of every ten pictures
    size: tuple[int, int] = (640, 360)
    picture_count: int = 20

    def place(self, number: int) -> tuple[slice, slice] | None:
        """The head's rows and columns in that picture, or None."""
        if not 0 <= (number - 3) % 10 < self.shown_count:
            return None
        left, top = 40 + 7 * number, 30 + 3 * number
        return slice(top, top + self.head_px), slice(left, left + self.head_px)


def write_clip(case: Case, source: Path, path: Path) -> None:
    with av.open(source) as container:
        whole = next(container.decode(video=0)).to_ndarray(format="rgb24")
    left, top, right, bottom = (np.array(_HEAD) * (whole.shape[1::-1] * 2)).astype(int)
    cut_out = av.VideoFrame.from_ndarray(np.array(whole[top:bottom, left:right], np.uint8), "rgb24")
    head = np.rot90(cut_out.to_ndarray(width=case.head_px, height=case.head_px), case.turns)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "16", "preset": "veryfast"})
        stream.width, stream.height = case.size
        for number in range(case.picture_count):
            picture = np.full((*case.size[::-1], 3), 110, np.uint8)
            if place := case.place(number):
                picture[place] = head
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))


def leaks(case: Case, source: Path, copy: Path) -> list[bool]:
    """For each picture with the face, whether its features kept over half of their detail."""
    rim = round(case.head_px * _FEATURES)
    with av.open(source) as before, av.open(copy) as after:
        pairs = zip(before.decode(video=0), after.decode(video=0), strict=True)
        return [
            _kept(*(each.to_ndarray(format="gray")[place][rim:-rim, rim:-rim] for each in pair))
            > 0.5
            for number, pair in enumerate(pairs)
            if (place := case.place(number))
        ]


def _kept(before: NDArray[Any], after: NDArray[Any]) -> float:
    """The share of the differences between neighbouring pixels that is still there."""
    old, new = (np.diff(each.astype(float)).ravel() for each in (before, after))
    return float(old @ new / (old @ old))

"""The last pictures of the windows that this process has decoded.

Scenes compare a window's first pictures with the two before it, and those cost most of a GOP to
decode again. A live stream's next window mostly comes to the process that had the one before.
"""

from collections import OrderedDict
from collections.abc import Sequence

import av

from stepruntime.decode.source import CodedPicture

_Key = tuple[tuple[str, int], ...]


class LastFramesCache:
    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._frames: OrderedDict[_Key, Sequence[av.VideoFrame]] = OrderedDict()  # oldest first
        self._held_bytes = 0

    def keep(self, pictures: Sequence[CodedPicture], frames: Sequence[av.VideoFrame]) -> None:
        self.take(pictures)
        self._frames[_key_of(pictures)] = frames
        self._held_bytes += _weight_bytes(frames)
        while self._held_bytes > self._limit_bytes:
            self._held_bytes -= _weight_bytes(self._frames.popitem(last=False)[1])

    def take(self, pictures: Sequence[CodedPicture]) -> Sequence[av.VideoFrame]:
        """All of their frames, or none."""
        frames = self._frames.pop(_key_of(pictures), ())
        self._held_bytes -= _weight_bytes(frames)
        return frames


def _key_of(pictures: Sequence[CodedPicture]) -> _Key:
    """A blob never changes, and its key is never used twice."""
    return tuple((picture.blob_key, picture.offset) for picture in pictures)


def _weight_bytes(frames: Sequence[av.VideoFrame]) -> int:
    return sum(plane.buffer_size for frame in frames for plane in frame.planes)

"""A chain of FFmpeg's filters, made for pictures of one kind."""

import gc
from collections.abc import Iterable
from contextlib import suppress

import av
from av.filter import Graph

Filter = tuple[str, str]  # its name and arguments


def kind_of(frame: av.VideoFrame) -> tuple[object, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range


class FilterChain:
    def __init__(self, frame: av.VideoFrame, filters: Iterable[Filter]) -> None:
        self._graph = graph = Graph()
        graph.threads = 1
        source = (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
            f":colorspace={frame.colorspace}:range={frame.color_range}:pixel_aspect=1/1"
        )
        links = [("buffer", source), *filters, ("buffersink", "")]
        graph.link_nodes(*(graph.add(name, arguments or None) for name, arguments in links))
        graph.configure()

    def __del__(self) -> None:
        # PyAV's graph and its filters refer to each other, and it has no `close`. They would keep
        # their pictures until the collector came by, which knows nothing of how large those are.
        for held in gc.get_referents(self._graph):
            if isinstance(held, dict | list):
                held.clear()

    def apply(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Return the last picture that comes out. Any before it were left from the last call."""
        self._graph.vpush(frame)
        result = self._graph.vpull()
        with suppress(BlockingIOError):
            while True:
                result = self._graph.vpull()
        return result

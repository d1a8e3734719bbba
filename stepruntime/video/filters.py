"""Chains of FFmpeg's filters, each made for pictures of one kind."""

from collections.abc import Iterable

import av
from av.filter import Graph


def kind_of(frame: av.VideoFrame) -> tuple[object, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range


def chain_for(frame: av.VideoFrame, filters: Iterable[tuple[str, str]]) -> Graph:
    """`filters` are names and arguments."""
    graph = Graph()
    graph.threads = 1
    source = (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
        f":colorspace={frame.colorspace}:range={frame.color_range}:pixel_aspect=1/1"
    )
    links = [("buffer", source), *filters, ("buffersink", "")]
    graph.link_nodes(*(graph.add(name, arguments or None) for name, arguments in links))
    graph.configure()
    return graph

"""Finds the pixels that a sample entry tells players not to show."""

import struct
from fractions import Fraction

from fragline.mp4.codecs import SampleEntry, visual_boxes
from stepruntime.process.render_plan import Edges


def clean_aperture(entry: SampleEntry) -> Edges | None:
    """Return the part of the picture that the entry's `clap` box shows, unless that is all."""
    try:
        pairs = struct.unpack_from(">IIIIiIiI", visual_boxes(entry).get("clap", b""))
        width, height, across, down = map(Fraction, pairs[::2], pairs[1::2])
        x, y = (entry.width - width) / 2 + across, (entry.height - height) / 2 + down
        left, right = (min(max(float(at / entry.width), 0), 1) for at in (x, x + width))
        top, bottom = (min(max(float(at / entry.height), 0), 1) for at in (y, y + height))
    except (struct.error, ZeroDivisionError):
        return None  # players ignore a box that makes no sense
    shown = Edges(left, top, right, bottom)
    return shown if left < right and top < bottom and shown != (0, 0, 1, 1) else None

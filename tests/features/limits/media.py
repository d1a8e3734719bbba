"""Inits and fragments of any size or count."""

import struct

from tests.support import boxes
from tests.support.boxes import VIDEO, box

INIT = boxes.init(["vide"])


def padded(data, kind, byte_count):
    """With its first box of that type grown to that size."""
    start = data.index(kind) - 4
    size = int.from_bytes(data[start : start + 4])
    grown = box(kind, data[start + 8 : start + size], box(b"free", bytes(byte_count - size - 8)))
    return data[:start] + grown + data[start + size :]


def moof_of(sample_count, run_count=1, sample_bytes=1):
    """Its samples follow the header of the next box."""

    def moof(data_offset):
        tfhd = box(b"tfhd", struct.pack(">IIII", 0x20018, VIDEO, 1, sample_bytes))
        trun = box(b"trun", struct.pack(">IIi", 1, sample_count, data_offset))
        return box(b"moof", box(b"traf", tfhd, trun) * run_count)

    return moof(len(moof(0)) + 8)


def fragment_of(sample_count, run_count=1):
    return moof_of(sample_count, run_count) + box(b"mdat", bytes(sample_count * run_count))

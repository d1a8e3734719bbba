"""The few fields that Fragline reads from H.264's sequence and slice headers."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from fragline.bitstream.bits import Bits

SLICE_HEAD_BYTES = 32

_MACROBLOCK = 16
_PROFILES_WITH_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_LONGEST_SPS_BYTES = 4096


class Sps(NamedTuple):
    chroma_format: int
    extra_depths: list[int]  # of luma and of chroma, in bits above 8
    frame_number_bits: int
    order_bits: int  # of the picture order count in each slice; 0 if slices have none
    coded_width: int
    unit_rows: int  # of macroblocks, or of pairs of them if it may have fields
    may_have_fields: bool
    crop: list[int]  # left, right, top and bottom, in chroma samples
    pixel_aspect: Fraction | None

    @property
    def size(self) -> tuple[int, int]:
        across, down = 1 + (self.chroma_format in (1, 2)), 1 + (self.chroma_format == 1)
        height = self.unit_rows * _MACROBLOCK - down * sum(self.crop[2:])
        return self.coded_width - across * sum(self.crop[:2]), height << self.may_have_fields

    def has_only_padding(self, width: int, height: int) -> bool:
        """Return whether it codes just this size, filled up to whole macroblocks."""
        return (
            not any(self.crop[::2])
            and self.coded_width == math.ceil(width / _MACROBLOCK) * _MACROBLOCK
            and self.unit_rows == math.ceil(height / (_MACROBLOCK << self.may_have_fields))
        )


class Field(NamedTuple):
    frame_number: int
    is_bottom: bool


@lru_cache(64)
def read_sps(unit: bytes) -> Sps | None:
    """Read an SPS (H.264, 7.3.2.1.1), or return None if it is cut short."""
    try:
        bits = Bits(unit[1:_LONGEST_SPS_BYTES])
        chroma_format, extra_depths = _read_format(bits)
        counters = (bits.number() + 4, _read_order_bits(bits))
        bits.number(), bits.fixed(1)  # reference frames, and gaps in frame numbers
        size = ((bits.number() + 1) * _MACROBLOCK, bits.number() + 1)
        may_have_fields = not bits.fixed(1)
        bits.fixed(1 + may_have_fields)
        crop = bits.numbers(4) if bits.fixed(1) else [0] * 4
        aspect = bits.pixel_aspect()
    except ValueError:
        return None
    if max(counters) > 16 or chroma_format > 3 or max(extra_depths) > 6:
        return None
    return Sps(chroma_format, extra_depths, *counters, *size, may_have_fields, crop, aspect)


def read_field(unit: bytes, sps: Sps) -> Field | None:
    """Return which field a slice is of, or None if it is of a whole frame."""
    try:
        bits = Bits(unit[1:SLICE_HEAD_BYTES])
        bits.numbers(3)  # its place, its type and its PPS
        frame_number = bits.fixed(sps.frame_number_bits)
        is_field = sps.may_have_fields and bits.fixed(1)
        return Field(frame_number, bool(bits.fixed(1))) if is_field else None
    except ValueError:
        return None


def _read_format(bits: Bits) -> tuple[int, list[int]]:
    profile = bits.fixed(24) >> 16
    bits.number()  # its id
    if profile not in _PROFILES_WITH_FORMAT:
        return 1, [0, 0]
    is_444 = (chroma_format := bits.number()) == 3
    bits.fixed(is_444)
    extra_depths = bits.numbers(2)
    bits.fixed(1)  # the lossless flag
    for index in range(12 if is_444 else 8) if bits.fixed(1) else ():
        if bits.fixed(1):
            _skip_scaling_list(bits, 16 if index < 6 else 64)
    return chroma_format, extra_depths


def _read_order_bits(bits: Bits) -> int:
    order_type = bits.number()
    if order_type == 1:
        bits.fixed(1), bits.numbers(2), bits.numbers(bits.number())
    return bits.number() + 4 if order_type == 0 else 0


def _skip_scaling_list(bits: Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        if (scale := (scale + bits.signed()) % 256) == 0:
            return

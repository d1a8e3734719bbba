"""The few fields that Fragline reads from H.264's sequence and slice headers."""

import math
from typing import NamedTuple

_MACROBLOCK = 16
_PROFILES_WITH_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_SLICE_HEAD_BYTES = 32


class Sps(NamedTuple):
    frame_number_bits: int
    coded_width: int
    unit_rows: int  # of macroblocks, or of pairs of them if it may have fields
    may_have_fields: bool
    crops_top_left: bool

    def has_only_padding(self, width: int, height: int) -> bool:
        """Return whether it codes just this size, filled up to whole macroblocks."""
        return (
            not self.crops_top_left
            and self.coded_width == math.ceil(width / _MACROBLOCK) * _MACROBLOCK
            and self.unit_rows == math.ceil(height / (_MACROBLOCK << self.may_have_fields))
        )


class Field(NamedTuple):
    frame_number: int
    is_bottom: bool


def read_sps(unit: bytes) -> Sps | None:
    """Return None if it is cut short."""
    try:
        bits = _Bits(unit)
        frame_number_bits = _skip_to_size(bits)
        coded_width, unit_rows = (bits.number() + 1) * _MACROBLOCK, bits.number() + 1
        may_have_fields = not bits.fixed(1)
        bits.fixed(1 + may_have_fields)
        left, _, top, _ = [bits.number() for _ in range(4)] if bits.fixed(1) else [0] * 4
    except ValueError:
        return None
    return Sps(frame_number_bits, coded_width, unit_rows, may_have_fields, bool(left or top))


def read_field(unit: bytes, sps: Sps) -> Field | None:
    """Return which field a slice is of, or None if it is of a whole frame."""
    try:
        bits = _Bits(unit[:_SLICE_HEAD_BYTES])
        bits.number(), bits.number(), bits.number()  # its place, its type and its PPS
        frame_number = bits.fixed(sps.frame_number_bits)
        is_field = sps.may_have_fields and bits.fixed(1)
        return Field(frame_number, bool(bits.fixed(1))) if is_field else None
    except ValueError:
        return None


class _Bits:
    """Reads the fields of a NAL unit. Past its end it raises ValueError."""

    def __init__(self, unit: bytes) -> None:
        self._digits = "".join(f"{byte:08b}" for byte in unit[1:].replace(b"\0\0\3", b"\0\0"))
        self._at = 0

    def fixed(self, bit_count: int) -> int:
        self._at += bit_count
        return int(self._digits[self._at - bit_count : self._at], 2)

    def number(self) -> int:
        """Read an unsigned Exp-Golomb number."""
        return self.fixed(2 * (self._digits.index("1", self._at) - self._at) + 1) - 1

    def signed(self) -> int:
        code = self.number()
        return (code + 1) // 2 * (1 if code % 2 else -1)


def _skip_to_size(bits: _Bits) -> int:
    """Read an SPS up to its size (H.264, 7.3.2.1.1), and return the bits of a frame number."""
    profile = bits.fixed(24) >> 16
    bits.number()  # its id
    if profile in _PROFILES_WITH_FORMAT:
        is_444 = bits.number() == 3
        if is_444:
            bits.fixed(1)
        bits.number(), bits.number(), bits.fixed(1)  # bit depths, and the lossless flag
        for index in range(12 if is_444 else 8) if bits.fixed(1) else ():
            if bits.fixed(1):
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    frame_number_bits = bits.number() + 4
    order_type = bits.number()
    if order_type == 0:
        bits.number()
    elif order_type == 1:
        bits.fixed(1), bits.signed(), bits.signed()
        for _ in range(bits.number()):
            bits.signed()
    bits.number(), bits.fixed(1)  # reference frames, and gaps in frame numbers
    return frame_number_bits


def _skip_scaling_list(bits: _Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        if (scale := (scale + bits.signed()) % 256) == 0:
            return

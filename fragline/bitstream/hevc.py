"""HEVC's sequence parameter set, and the `hvcC` box that lists it (ISO/IEC 14496-15, 8.3.3)."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from fragline.bitstream.bits import Bits

VPS, SPS, PPS = 32, 33, 34

_LISTED_TYPES = (VPS, SPS, PPS, 39, 40)  # with SEI
_LENGTH_AT, _ARRAY_COUNT_AT = 21, 22
_LONGEST_SPS_BYTES = 4096


class Sps(NamedTuple):
    layering: int  # the count of temporal layers less one, and whether they nest
    profile: bytes  # with its tier and level
    chroma_format: int
    size: tuple[int, int]
    extra_depths: list[int]  # of luma and of chroma, in bits above 8
    order_bits: int  # of the picture order count in each slice
    pixel_aspect: Fraction | None


def type_of(unit: bytes) -> int:
    return unit[0] >> 1


@lru_cache(64)
def read_sps(unit: bytes) -> Sps | None:
    """Read an SPS (H.265, 7.3.2.2), or return None if it is cut short."""
    try:
        bits = Bits(unit[2:_LONGEST_SPS_BYTES])
        layering, profile = bits.fixed(8) & 15, bits.fixed(96).to_bytes(12)
        layer_flags = [bits.fixed(2) for _ in range(8 if layering >> 1 else 0)]
        bits.fixed(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in layer_flags))
        _, chroma_format = bits.numbers(2)
        bits.fixed(chroma_format == 3)
        width, height = bits.numbers(2)
        crop = bits.numbers(4) if bits.fixed(1) else [0] * 4
        extra_depths, order_bits = bits.numbers(2), bits.number() + 4
        _skip_to_vui(bits, (layering >> 1) + 1, order_bits)
        aspect = bits.pixel_aspect()
    except ValueError:
        return None
    if chroma_format > 3 or max(extra_depths) > 7 or order_bits > 16:
        return None
    width -= sum(crop[:2]) << (chroma_format in (1, 2))
    height -= sum(crop[2:]) << (chroma_format == 1)
    return Sps(layering, profile, chroma_format, (width, height), extra_depths, order_bits, aspect)


def _skip_to_vui(bits: Bits, layer_count: int, order_bits: int) -> None:
    bits.numbers(3 * (layer_count if bits.fixed(1) else 1) + 6)  # buffers and block sizes
    if bits.fixed(1) and bits.fixed(1):
        for size in (0,) * 6 + (1,) * 6 + (2,) * 6 + (3,) * 2:  # scaling lists
            bits.numbers((16, 64, 65, 65)[size] if bits.fixed(1) else 1)
    if bits.fixed(3) & 1:  # PCM
        bits.fixed(8), bits.numbers(2), bits.fixed(1)
    count = 0
    for number in range(bits.number()):  # sets of short-term references
        if number and bits.fixed(1):
            bits.fixed(1), bits.number()
            count = sum(bits.fixed(1) or bits.fixed(1) for _ in range(count + 1))
            continue
        for _ in range(count := sum(bits.numbers(2))):
            bits.number(), bits.fixed(1)
    bits.fixed((bits.number() if bits.fixed(1) else 0) * (order_bits + 1) + 2)


def hvcc_of(sets: Sequence[bytes], length_bytes: int = 4) -> bytes | None:
    """Return an `hvcC` that lists these units, or None if no SPS among them can be read."""
    sps = next((read_sps(unit) for unit in sets if type_of(unit) == SPS), None)
    if sps is None:
        return None
    depths = (0xF8 | depth for depth in sps.extra_depths)
    packed = ((sps.layering >> 1) + 1 & 7) << 3 | (sps.layering & 1) << 2 | length_bytes - 1
    kinds = sorted(set(map(type_of, sets)))
    fields = bytes((0xF0, 0, 0xFC, 0xFC | sps.chroma_format, *depths, 0, 0, packed, len(kinds)))
    parts = [b"\1", sps.profile, fields]
    for kind in kinds:
        alike = [len(unit).to_bytes(2) + unit for unit in sets if type_of(unit) == kind]
        parts += [bytes([kind]), len(alike).to_bytes(2), *alike]
    return b"".join(parts)


def units_in(hvcc: bytes) -> tuple[list[bytes], int]:
    """Return an `hvcC`'s units and the count of its sound arrays, whatever count it states."""
    units, at, array_count = list[bytes](), _ARRAY_COUNT_AT + 1, 0
    while at + 3 <= len(hvcc) and hvcc[at] & 63 in _LISTED_TYPES:
        count, at = int.from_bytes(hvcc[at + 1 : at + 3]), at + 3
        for _ in range(count):
            start = at + 2
            at = start + int.from_bytes(hvcc[at:start])
            if not start + 2 < at <= len(hvcc):
                return units, array_count
            units.append(hvcc[start:at])
        array_count += 1
    return units, array_count


def length_bytes_of(hvcc: bytes) -> int:
    return (int.from_bytes(hvcc[_LENGTH_AT : _LENGTH_AT + 1]) & 3) + 1


def mended(hvcc: bytes) -> bytes:
    """Return an `hvcC` written anew if its header is blank or its count of arrays is wrong."""
    units, array_count = units_in(hvcc)
    if not units or (any(hvcc[1:_LENGTH_AT]) and hvcc[_ARRAY_COUNT_AT] == array_count):
        return hvcc
    return hvcc_of(units, length_bytes_of(hvcc) if hvcc[_LENGTH_AT] else 4) or hvcc

"""As much of H.264's framing as it takes to start decoding, and to splice two streams."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple, Self

from fragline.bitstream.h264_headers import read_sps

_IDR, _SPS, _PPS = 5, 7, 8
# Pictures and their parameters. The rest can hold captions, places and serial numbers.
_NEEDED = (1, 2, 3, 4, _IDR, _SPS, _PPS)
_PROFILES_WITH_FORMAT = (100, 110, 122, 144)


def units_of(sample: bytes, length_bytes: int) -> Iterator[bytes]:
    at = 0
    while at + length_bytes < len(sample):
        start = at + length_bytes
        at = start + int.from_bytes(sample[at:start])
        if at > start:
            yield sample[start:at]


def units_between_start_codes(data: bytes) -> list[bytes]:
    return [unit.rstrip(b"\0") for unit in data.split(b"\0\0\1")[1:]]


def as_sample(units: Iterable[bytes]) -> bytes:
    return b"".join(part for unit in units for part in (len(unit).to_bytes(4), unit))


def needed(units: Iterable[bytes]) -> list[bytes]:
    return [unit for unit in units if unit[0] & 31 in _NEEDED]


def starts_afresh(units: Iterable[bytes]) -> bool:
    """Return whether nothing from here on refers to an earlier picture."""
    return any(unit[0] & 31 == _IDR for unit in units)


def is_slice(unit: bytes) -> bool:
    return unit[0] & 31 in (1, 2, _IDR)


def is_predicted(units: Iterable[bytes]) -> bool:
    """Return whether the picture's first slice is a P slice: of type 0 or 5, from macroblock 0."""
    first = next((unit for unit in units if is_slice(unit)), b"")
    return len(first) > 1 and (first[1] >> 6 == 0b11 or first[1] >> 2 == 0b100110)


def _id_of(unit: bytes) -> int:
    """Return the first Exp-Golomb number, which in an SPS follows the profile and the level."""
    at = 4 if unit[0] & 31 == _SPS else 1
    bits = int.from_bytes(unit[at : at + 3].ljust(3, b"\0"))
    length = 2 * (24 - bits.bit_length()) + 1
    return (bits >> max(0, 24 - length)) - 1


class Parameters(NamedTuple):
    """An `avcC`: the parameter sets by type and id, and how samples are framed."""

    sets: dict[tuple[int, int], bytes]
    length_bytes: int = 4

    @classmethod
    def read(cls, avcc: bytes) -> Self:
        parameters, at = cls({}, (int.from_bytes(avcc[4:5]) & 3) + 1), 5
        for count_mask in (31, 255):
            set_count, at = int.from_bytes(avcc[at : at + 1]) & count_mask, at + 1
            for _ in range(set_count):
                start = at + 2
                at = start + int.from_bytes(avcc[at:start])
                parameters.learn([avcc[start:at]])
        return parameters

    def learn(self, units: Iterable[bytes]) -> None:
        for unit in units:
            if len(unit) > 1 and unit[0] & 31 in (_SPS, _PPS):
                self.sets[unit[0] & 31, _id_of(unit)] = unit

    def leading(self, units: Iterable[bytes]) -> list[bytes]:
        """Return a keyframe with every set before it, for decoders that keep only the latest."""
        return [*self._of(_SPS), *self._of(_PPS), *(u for u in units if u[0] & 31 <= _IDR)]

    def sequences(self) -> list[bytes]:
        return self._of(_SPS)

    def free_id(self) -> int:
        used = {id_ for _, id_ in self.sets}
        return next(id_ for id_ in count() if id_ not in used or id_ == 31)

    def avcc(self) -> bytes:
        """Return an `avcC`, with the highest profile and level that any set has."""
        sequences, pictures = self._of(_SPS)[:31], self._of(_PPS)[:255]
        profile, level = (max(sps[at : at + 1] for sps in sequences) for at in (1, 3))
        parts = [b"\1", profile, b"\0", level, b"\xff"]
        for sets, mark in ((sequences, 0xE0), (pictures, 0)):
            parts += [bytes([mark | len(sets)]), *(len(s).to_bytes(2) + s for s in sets)]
        if profile[0] in _PROFILES_WITH_FORMAT and (sps := read_sps(sequences[0])):
            depths = (0xF8 | depth for depth in sps.extra_depths)
            parts.append(bytes((0xFC | sps.chroma_format, *depths, 0)))
        return b"".join(parts)

    def _of(self, unit_type: int) -> list[bytes]:
        return [unit for (its_type, _), unit in sorted(self.sets.items()) if its_type == unit_type]

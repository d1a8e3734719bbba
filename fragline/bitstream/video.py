"""What H.264 and HEVC have in common: pictures that are made of NAL units."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import ClassVar, NamedTuple

from fragline.bitstream import h264, h264_headers, hevc
from fragline.bitstream.bits import Bits
from fragline.bitstream.h264_headers import SLICE_HEAD_BYTES

_LONGEST_SET_BYTES = 4096
_MOST_SETS = 32
_RECOVERY_POINT = 6  # a type of SEI message


class VideoSetup(NamedTuple):
    """What a sample entry says of a stream."""

    tag: str
    box_type: str
    configuration: bytes
    size: tuple[int, int]
    pixel_aspect: Fraction | None
    may_have_fields: bool = False


class Counter(NamedTuple):
    """A count in a slice's header, which wraps around."""

    value: int
    modulus: int

    def since(self, earlier: "Counter") -> int:
        half = self.modulus // 2
        return (self.value - earlier.value + half) % self.modulus - half


class PictureHead(NamedTuple):
    """From the first slice of a picture."""

    starts_afresh: bool  # an IDR picture, from which the counts begin again
    is_reference: bool
    frame_number: Counter | None
    order: Counter | None  # of showing; None if that is the order of decoding


class Syntax(ABC):
    """A codec, with the parameter sets that it has been shown."""

    # The first bytes of the NAL units that can begin a picture, as a regular expression.
    first_unit: ClassVar[bytes]

    def __init__(self, units: Sequence[bytes] = ()) -> None:
        self.sets: list[bytes] = []
        self.learn(units)

    def learn(self, units: Sequence[bytes]) -> None:
        for unit in units:
            is_new = self.is_set(unit) and len(unit) <= _LONGEST_SET_BYTES and unit not in self.sets
            if is_new and len(self.sets) < _MOST_SETS:
                self.sets.append(unit)

    @abstractmethod
    def is_set(self, unit: bytes) -> bool: ...

    @abstractmethod
    def is_delimiter(self, unit: bytes) -> bool: ...

    @abstractmethod
    def is_slice(self, unit: bytes) -> bool: ...

    @abstractmethod
    def is_first_slice(self, unit: bytes) -> bool: ...

    @abstractmethod
    def is_prefix(self, unit: bytes) -> bool:
        """Return whether the unit belongs to the picture whose slices come next."""

    @abstractmethod
    def is_suffix(self, unit: bytes) -> bool: ...

    @abstractmethod
    def is_intra(self, first_slice: bytes) -> bool: ...

    @abstractmethod
    def is_keyframe(self, units: Sequence[bytes]) -> bool: ...

    @abstractmethod
    def setup(self) -> VideoSetup | None: ...

    @abstractmethod
    def head_of(self, first_slice: bytes) -> PictureHead:
        """Raise ValueError if these parameter sets cannot have made the slice."""


class H264(Syntax):
    first_unit = rb"[\x01\x21\x41\x61\x25\x45\x65\x06\x27\x47\x67\x28\x48\x68\x09]"

    def is_set(self, unit: bytes) -> bool:
        return unit[0] & 0x9F in (7, 8)

    def is_delimiter(self, unit: bytes) -> bool:
        return unit[0] == 9

    def is_slice(self, unit: bytes) -> bool:
        return unit[0] & 0x9F in (1, 5) and len(unit) > 1

    def is_first_slice(self, unit: bytes) -> bool:
        return self.is_slice(unit) and unit[1] >= 0x80

    def is_prefix(self, unit: bytes) -> bool:
        return unit[0] in (6, 9) or self.is_set(unit) or unit[0] & 0x9F in (14, 15)

    def is_suffix(self, unit: bytes) -> bool:
        return unit[0] in (10, 11, 12)

    def is_intra(self, first_slice: bytes) -> bool:
        return first_slice[1] >> 4 == 0b1011 or first_slice[1] == 0b10001000  # types 2 and 7

    def is_keyframe(self, units: Sequence[bytes]) -> bool:
        first = next(filter(self.is_slice, units), None)
        # Encoders that write no IDR pictures mark a way in, or repeat the sets before an I picture.
        return first is not None and (
            first[0] & 31 == 5
            or any(unit[0] == 6 and _has_recovery_point(unit) for unit in units)
            or (self.is_intra(first) and any(map(self.is_set, units)))
        )

    def setup(self) -> VideoSetup | None:
        (parameters := h264.Parameters({})).learn(self.sets)
        sps = self._sps()
        if sps is None or len(parameters.sets) == len(parameters.sequences()):
            return None
        shape = (sps.size, sps.pixel_aspect, sps.may_have_fields)
        return VideoSetup("avc1", "avcC", parameters.avcc(), *shape)

    def head_of(self, first_slice: bytes) -> PictureHead:
        bits, sps = Bits(first_slice[1:SLICE_HEAD_BYTES]), self._sps()
        _, slice_type, pps_id = bits.numbers(3)
        pps_ids = [Bits(unit[1:8]).number() for unit in self.sets if unit[0] & 31 == 8]
        if sps is None or slice_type > 9 or pps_id not in pps_ids:
            raise ValueError("No such slice")
        number = Counter(bits.fixed(sps.frame_number_bits), 1 << sps.frame_number_bits)
        is_idr = first_slice[0] & 31 == 5
        if bits.fixed(sps.may_have_fields) or (is_idr and (number.value or slice_type % 5 != 2)):
            raise ValueError("No whole frame")
        bits.numbers(is_idr)
        order = Counter(bits.fixed(sps.order_bits), 1 << sps.order_bits)
        return PictureHead(is_idr, first_slice[0] >= 32, number, order if sps.order_bits else None)

    def _sps(self) -> h264_headers.Sps | None:
        latest = (unit for unit in reversed(self.sets) if unit[0] & 31 == 7)
        return next(map(h264_headers.read_sps, latest), None)


class Hevc(Syntax):
    first_unit = rb"[\x00-\x12\x20-\x2a\x40\x42\x44\x46\x4e][\x01-\x07]"

    def is_set(self, unit: bytes) -> bool:
        return _base_type(unit) in (hevc.VPS, hevc.SPS, hevc.PPS)

    def is_delimiter(self, unit: bytes) -> bool:
        return _base_type(unit) == 35

    def is_slice(self, unit: bytes) -> bool:
        return len(unit) > 2 and (0 <= _base_type(unit) <= 9 or 16 <= _base_type(unit) <= 21)

    def is_first_slice(self, unit: bytes) -> bool:
        return self.is_slice(unit) and unit[2] >= 0x80

    def is_prefix(self, unit: bytes) -> bool:
        return self.is_set(unit) or _base_type(unit) in (35, 39)

    def is_suffix(self, unit: bytes) -> bool:
        return _base_type(unit) in (36, 37, 38, 40, 62)  # the last is Dolby Vision's

    def is_intra(self, first_slice: bytes) -> bool:
        return hevc.type_of(first_slice) >= 16

    def is_keyframe(self, units: Sequence[bytes]) -> bool:
        return any(map(self.is_intra, filter(self.is_slice, units)))

    def setup(self) -> VideoSetup | None:
        hvcc, sps = hevc.hvcc_of(self.sets), self._sps()
        if not (hvcc and sps and hevc.PPS in map(hevc.type_of, self.sets)):
            return None
        return VideoSetup("hev1", "hvcC", hvcc, sps.size, sps.pixel_aspect)

    def head_of(self, first_slice: bytes) -> PictureHead:
        bits, sps, kind = Bits(first_slice[2:SLICE_HEAD_BYTES]), self._sps(), first_slice[0] >> 1
        bits.fixed(1 + (kind >= 16))
        flags = self._pps_flags(bits.number())
        bits.fixed(flags & 7)
        slice_type = bits.number()
        if sps is None or slice_type > 2 or (kind >= 16 and slice_type != 2):
            raise ValueError("No such slice")
        bits.fixed(flags >> 3 & 1)
        is_idr = kind in (19, 20)
        order = Counter(0 if is_idr else bits.fixed(sps.order_bits), 1 << sps.order_bits)
        return PictureHead(is_idr, True, None, order)

    def _pps_flags(self, pps_id: int) -> int:
        """Return the 5 bits of a PPS that say which fields a slice's header begins with."""
        for unit in reversed(self.sets):
            if hevc.type_of(unit) == hevc.PPS and (bits := Bits(unit[2:8])).numbers(2)[0] == pps_id:
                return bits.fixed(5)
        raise ValueError("No such PPS")

    def _sps(self) -> hevc.Sps | None:
        latest = (unit for unit in reversed(self.sets) if hevc.type_of(unit) == hevc.SPS)
        return next(map(hevc.read_sps, latest), None)


SYNTAXES: dict[str, type[H264 | Hevc]] = {"h264": H264, "hevc": Hevc}


def _base_type(unit: bytes) -> int:
    """Return an HEVC unit's type, or -1 if it is not of the base layer."""
    return unit[0] >> 1 if len(unit) > 1 and not unit[0] & 0x81 and 0 < unit[1] < 8 else -1


def _has_recovery_point(sei: bytes) -> bool:
    data, at = sei.replace(b"\0\0\3", b"\0\0"), 1
    while at + 2 < len(data) and data[at] != _RECOVERY_POINT:
        at += 1
        while at < len(data) - 1 and data[at] == 255:
            at += 256
        at += 1 + int.from_bytes(data[at : at + 1])
    return at + 2 < len(data)

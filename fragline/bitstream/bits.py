"""Reads the fields of a NAL unit of H.264 or HEVC."""

from fractions import Fraction

# By `aspect_ratio_idc`, from 1 (H.264, table E-1).
_ASPECTS = (
    "1/1 12/11 10/11 16/11 40/33 24/11 20/11 32/11 80/33 18/11 15/11 64/33 160/99 4/3 3/2 2/1"
)
_STATED_ASPECT = 255
_LONGEST_NUMBER_BITS = 32


class Bits:
    """Takes the unit without its header. Past its end it raises ValueError."""

    def __init__(self, payload: bytes) -> None:
        self._digits = bin(int.from_bytes(b"\1" + payload.replace(b"\0\0\3", b"\0\0")))[3:]
        self._at = 0

    def fixed(self, bit_count: int) -> int:
        self._at += bit_count
        if self._at > len(self._digits):
            raise ValueError("The unit is cut short.")
        return int(self._digits[self._at - bit_count : self._at] or "0", 2)

    def number(self) -> int:
        """Read an unsigned Exp-Golomb number."""
        one_at = self._digits.index("1", self._at, self._at + _LONGEST_NUMBER_BITS)
        return self.fixed(2 * (one_at - self._at) + 1) - 1

    def numbers(self, count: int) -> list[int]:
        return [self.number() for _ in range(count)]

    def signed(self) -> int:
        code = self.number()
        return (code + 1) // 2 * (1 if code % 2 else -1)

    def pixel_aspect(self) -> Fraction | None:
        """Read the flag that says whether a VUI follows, and the shape of a pixel from it."""
        if not (self.fixed(1) and self.fixed(1)):
            return None
        if (code := self.fixed(8)) == _STATED_ASPECT:
            across, down = self.fixed(16), self.fixed(16)
            return Fraction(across, down) if across and down else None
        return Fraction(_ASPECTS.split()[code - 1]) if 1 <= code <= 16 else None

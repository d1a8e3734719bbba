"""Finds the packets among bytes, and joins their payloads into units: PES packets and tables.

Most packets only continue the one before. They are told apart by whole columns of header bytes and
taken in runs, so Python sees a few packets of each picture.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

PACKET_BYTES = 188
SNIFFED_BYTES = 2048

_STRIDES = (188, 192, 204)  # plain, M2TS with a time before each, and with parity after each
_PAYLOAD_BYTES = 184
_PACKETS_AT_ONCE = 2048  # or a stream with much damage would be gone over again and again
_NO_PID = 0x1FFF
# What a packet's second and fourth bytes are if it only continues the one before.
_SAME_PID = bytes(byte & 0x3F if byte < 0x80 else ~byte & 0xFF for byte in range(256))
_NEXT_COUNT = bytes(0x10 | byte + 1 & 15 for byte in range(256))
_NOT_ZERO = re.compile(rb"[^\0]")


def _in_step(stride: int, count: int) -> re.Pattern[bytes]:
    return re.compile(rb"G(?:.{%d}G){%d}" % (stride - 1, count - 1), re.DOTALL)


def stride_of(head: bytes) -> int | None:
    """Return the bytes from one packet to the next, if the first `SNIFFED_BYTES` are MPEG-TS."""
    for stride in _STRIDES:
        if (found := _in_step(stride, 8).search(head)) and found.start() < stride:
            return stride
    return None


@dataclass(slots=True)
class Unit:
    """The payload from one packet that starts a unit to the next on its PID."""

    pid: int
    runs: list[range] = field(default_factory=list)  # of packets, by number
    chunks: list[memoryview] = field(default_factory=list)
    closed_at: int | None = None  # the number of the packet that starts the next
    is_padded: bool = False  # its last packet is, so it has ended
    lost_count: int = 0  # of its packets, as far as their counter tells

    @property
    def first(self) -> int:
        return self.runs[0].start

    @property
    def payload(self) -> bytes:
        return b"".join(self.chunks)


class Packets:
    """The whole packets among `data`, numbered from those that were `carried` over to it."""

    def __init__(self, carried: bytes, data: bytes, stride: int) -> None:
        self._stride = stride
        self._bytes = bytearray(carried)
        self.carried_count = len(self)
        self._places = [(len(self), 0)]  # the number and offset at the start of each run
        self.end = 0  # among the data, of the last packet with what pads it
        at: int | None = 0
        while at is not None:
            at = self._take(data, at)

    def __len__(self) -> int:
        return len(self._bytes) // PACKET_BYTES

    def offset_of(self, number: int) -> int:
        """Return where among the data a packet that was not carried starts."""
        first, offset = self._places[bisect_right(self._places, number, key=lambda p: p[0]) - 1]
        return offset + (number - first) * self._stride

    def of_unit(self, unit: Unit, before: int) -> bytes:
        """Return a unit's packets, up to that number."""
        spans = ((run.start, min(run.stop, before)) for run in unit.runs)
        return b"".join(self._bytes[a * PACKET_BYTES : b * PACKET_BYTES] for a, b in spans)

    def units(self) -> list[Unit]:
        """Return the units in the order of their starts. Packets of none are passed over."""
        payloads = self._bytes[:]
        for length in range(PACKET_BYTES, _PAYLOAD_BYTES, -1):
            del payloads[::length]
        view, units = memoryview(payloads), []
        open_units, counts = dict[int, Unit](), dict[int, int]()
        for run in self._runs():
            at = run.start * PACKET_BYTES
            _, flags, low, control, extra, jumps = self._bytes[at : at + 6]
            pid = (flags & 31) << 8 | low
            if flags & 0x80 or pid == _NO_PID:  # one that is marked as damaged counts as lost
                continue
            skipped = min(1 + extra, _PAYLOAD_BYTES) if control & 0x20 else 0
            skipped = skipped if control & 0x10 else _PAYLOAD_BYTES
            lost_count = control - counts.get(pid, control - 1) - 1 & 15 if control & 0x10 else 0
            counts[pid] = control + len(run) - 1
            unit = open_units.get(pid)
            if unit and lost_count == 15 and self._are_alike(run.start, unit.runs[-1][-1]):
                skipped = _PAYLOAD_BYTES  # a packet may be sent twice
            elif flags & 0x40:
                if unit:
                    unit.closed_at = run.start
                units.append(unit := Unit(pid))
                open_units[pid] = unit
            elif unit and not (skipped > 1 and jumps & 0x80):
                unit.lost_count += lost_count
            if unit:
                unit.runs.append(run)
                is_stuffed = skipped in (1, 2) or (skipped and self._bytes[at + 3 + skipped] == 255)
                unit.is_padded = len(run) == 1 and bool(is_stuffed)
                start, end = run.start * _PAYLOAD_BYTES, run.stop * _PAYLOAD_BYTES
                unit.chunks.append(view[start + skipped : end])
        return units

    def _are_alike(self, *numbers: int) -> bool:
        first, second = (self._bytes[n * PACKET_BYTES : (n + 1) * PACKET_BYTES] for n in numbers)
        return first == second

    def _runs(self) -> Iterator[range]:
        flags, lows, controls = (self._bytes[at::PACKET_BYTES] for at in (1, 2, 3))
        seen = flags[1:] + lows[1:] + controls[1:]
        plain = flags[:-1].translate(_SAME_PID) + lows[:-1] + controls[:-1].translate(_NEXT_COUNT)
        differences = (int.from_bytes(seen) ^ int.from_bytes(plain)).to_bytes(len(seen))
        starts = {found.start() % (len(self) - 1) + 1 for found in _NOT_ZERO.finditer(differences)}
        return (range(*ends) for ends in pairwise(sorted({0, *starts, len(self)})))

    def _take(self, data: bytes, at: int) -> int | None:
        """Take the packets that are in step from there, and return where more may be."""
        stride = self._stride
        stop = min(len(data) - PACKET_BYTES + 1, at + (_PACKETS_AT_ONCE + 1) * stride)
        syncs = data[at : max(at, stop) : stride]
        count = len(syncs) - len(syncs.lstrip(b"G"))
        following: int | None = None
        if count > _PACKETS_AT_ONCE:
            count, following = _PACKETS_AT_ONCE, at + _PACKETS_AT_ONCE * stride
        elif count < len(syncs):
            last = at + (count - 1) * stride
            found = _in_step(stride, 3).search(data, last + 1 if count else at)
            following = found.start() if found else None
            count -= bool(count and following and following < last + PACKET_BYTES)  # it is cut
        if count:
            run = bytearray(memoryview(data)[at : at + count * stride]).ljust(count * stride)
            for length in range(stride, PACKET_BYTES, -1):
                del run[PACKET_BYTES::length]
            self._places.append((len(self), at))
            self._bytes += run
            self.end = min(at + count * stride, len(data))
        return following

"""The tables that name a stream's tracks, and the PES packets of each track."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from fragline.mpegts.packets import Packets, Unit

CLOCK_RATE = 90_000

_WRAP = 1 << 33
_MOST_TABLE_PACKETS = 8
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_VIDEO = {0x1B: "h264", 0x24: "hevc"}
_AUDIO = {0x0F: "aac", 0x03: "mpeg", 0x04: "mpeg", 0x81: "ac3"}
# Audio and video that only a conversion reads, by their types or by their descriptors.
_OTHER_TYPES = (0x01, 0x02, 0x10, 0x11, 0x1C, 0x21, 0x33, 0x42, 0x80, *range(0x82, 0x86), 0x87)
_OTHER_TAGS = (0x6A, 0x7A, 0x7B, 0x7C)
_OTHER_NAMES = (b"AC-3", b"EAC3", b"DTS", b"Opus", b"BSSD", b"VC-1", b"HEVC", b"AV01", b"drac")
_PRIVATE_START = b"\0\0\1\xbf"
_MEDIA_STREAM_IDS = range(0xC0, 0xF0)


class Slot(NamedTuple):
    """A track. Joined streams may give it another PID, so it is known by its place in the table."""

    kind: str  # `video`, `audio`, `other` or `data`
    number: int  # among those of its kind
    codec: str


class Pes(NamedTuple):
    unit: Unit
    pts: int | None  # as written, in 33 bits
    dts: int | None
    data: bytes
    is_filled: bool | None  # whether it has the length that it states, if it states one

    @property
    def ended_at(self) -> int | None:
        """Return the number of the packet by which it is known to be all there."""
        return self.unit.runs[-1][-1] if self.is_filled else self.unit.closed_at


def unwrapped(ticks: int, near: int) -> int:
    return near + (ticks - near + _WRAP // 2) % _WRAP - _WRAP // 2


@dataclass
class Program:
    """The packets' units by track."""

    packets: Packets
    slots: list[Slot] = field(default_factory=list)  # in the first table
    tracks: dict[Slot, list[Pes]] = field(default_factory=lambda: defaultdict(list))
    tables: list[tuple[Unit, Unit]] = field(default_factory=list)  # each PMT, after its PAT
    is_plain: bool = True  # one program, with no audio or video of another codec
    private: list[tuple[int, bytes]] = field(default_factory=list)

    def __post_init__(self) -> None:
        units, by_pid = self.packets.units(), dict[int, Slot]()
        changes, self.private = self._read_tables(units), private_payloads(units)
        if changes:
            by_pid = next(iter(changes.values()))
            self.slots = list(by_pid.values())
        for unit in units:
            by_pid = changes.get(unit.first, by_pid)
            if (slot := by_pid.get(unit.pid)) and (pes := _read_pes(unit)):
                self.tracks[slot].append(pes[0])
                self.is_plain &= slot.kind != "data" or pes[1] not in _MEDIA_STREAM_IDS
        self.is_plain &= all(slot.kind != "other" for slot in self.slots)

    def carried_to(self, cut: int, slots: list[Slot]) -> bytes:
        """Return what reading from that packet needs: the tables, and these tracks' open units."""
        before = [pair for pair in self.tables if pair[1].runs[-1].stop <= cut] or self.tables[:1]
        tables = [self.packets.of_unit(u, len(self.packets)) for pair in before[-1:] for u in pair]
        begun = (pes for slot in slots for pes in self.tracks[slot] if pes.unit.first < cut)
        still_open = (pes for pes in begun if pes.ended_at is None or pes.ended_at >= cut)
        return b"".join([*tables, *(self.packets.of_unit(pes.unit, cut) for pes in still_open)])

    def _read_tables(self, units: list[Unit]) -> dict[int, dict[int, Slot]]:
        """Return the tracks by PID, by the number of the packet from which they hold."""
        changes, pat, pmt_pid = {}, None, None
        for unit in units:
            if unit.pid == 0 and (pids := _pmt_pids(_table_in(unit))):
                pat, pmt_pid = unit, pids[0]
                self.is_plain &= len(pids) == 1
            elif pat and unit.pid == pmt_pid and (slots := _slots_by_pid(_table_in(unit))):
                changes[unit.first] = slots
                self.tables.append((pat, unit))
        return changes


def private_payloads(units: list[Unit]) -> list[tuple[int, bytes]]:
    """Return the second private stream's data, by first packet. No table need list that stream."""
    starts = ((unit, unit.chunks[0][:4]) for unit in units if unit.chunks)
    return [(unit.first, unit.payload[6:]) for unit, start in starts if start == _PRIVATE_START]


def _table_in(unit: Unit) -> bytes:
    return unit.payload if sum(map(len, unit.runs)) <= _MOST_TABLE_PACKETS else b""


def _section(payload: bytes, table_id: int) -> bytes:
    """Return a table's body, or nothing if it is of another kind, cut short or damaged."""
    section = payload[1 + int.from_bytes(payload[:1]) :]
    section = section[: 3 + (int.from_bytes(section[1:3]) & 0xFFF)]
    # MPEG's CRC is zlib's, with the bits of each byte the other way round.
    is_sound = zlib.crc32(section.translate(_MIRRORED)) == 0xFFFFFFFF
    return section[8:-4] if is_sound and section[0] == table_id else b""


@lru_cache(256)
def _pmt_pids(payload: bytes) -> list[int]:
    body = _section(payload, 0)
    programs = (body[at : at + 4] for at in range(0, len(body) - 3, 4))
    return [int.from_bytes(each[2:]) & 0x1FFF for each in programs if any(each[:2])]


@lru_cache(256)
def _slots_by_pid(payload: bytes) -> dict[int, Slot]:
    body, slots = _section(payload, 2), dict[int, Slot]()
    at = 4 + (int.from_bytes(body[2:4]) & 0xFFF)
    while at + 5 <= len(body):
        end = at + 5 + (int.from_bytes(body[at + 3 : at + 5]) & 0xFFF)
        kind, codec = _kind_of(body[at], body[at + 5 : end])
        number = sum(slot.kind == kind for slot in slots.values())
        slots[int.from_bytes(body[at + 1 : at + 3]) & 0x1FFF] = Slot(kind, number, codec)
        at = end
    return slots


def _kind_of(stream_type: int, descriptors: bytes) -> tuple[str, str]:
    for kind, codecs in (("video", _VIDEO), ("audio", _AUDIO)):
        if stream_type in codecs:
            return kind, codecs[stream_type]
    is_media = stream_type in _OTHER_TYPES
    while len(descriptors) >= 2:
        is_named = descriptors[0] == 5 and descriptors[2:].startswith(_OTHER_NAMES)
        is_media |= is_named or descriptors[0] in _OTHER_TAGS
        descriptors = descriptors[2 + descriptors[1] :]
    return "other" if is_media else "data", ""


def _read_pes(unit: Unit) -> tuple[Pes, int] | None:
    """Return a PES packet and its stream id, or None if the unit is none, or is encrypted."""
    data = unit.payload
    if len(data) < 9 or data[:3] != b"\0\0\1" or data[6] & 0xF0 != 0x80:
        return None
    size, start = 6 + int.from_bytes(data[4:6]), 9 + data[8]
    stamp_count = (0, 0, 1, 2)[data[7] >> 6]
    if not 9 + 5 * stamp_count <= start <= len(data):
        return None
    pts, dts, *_ = [_ticks(data[9 + 5 * n : 14 + 5 * n]) for n in range(stamp_count)] + [None] * 2
    # Some cameras state the length of a large picture in 16 bits all the same.
    is_stated = size > 6 and len(data) < size + 184
    end = size if is_stated else len(data)
    return Pes(unit, pts, dts, data[start:end], len(data) >= size if is_stated else None), data[3]


def _ticks(field: bytes) -> int:
    bits = int.from_bytes(field)
    return (bits >> 33 & 7) << 30 | (bits >> 17 & 0x7FFF) << 15 | bits >> 1 & 0x7FFF

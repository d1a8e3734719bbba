"""The samples that a `moov` lists in its `stbl` (ISO/IEC 14496-12, 8.6 and 8.7).

Tables are read from a cursor of a few numbers, so reading can stop anywhere and go on in another
process, and costs nothing for the samples before it.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fragline.mp4.boxes import Box
from fragline.mp4.movie import Track, trak_of
from fragline.mp4.samples import Sample

_PCM_FRAMES_PER_SAMPLE = 4096
_MOST_PCM_ROWS = 16


@dataclass(slots=True)
class Cursor:
    """Where the next sample stands in each table. It is stored while a file arrives."""

    number: int = 0
    decode_time: int = 0
    stts_row: int = 0  # the next to read, as are the other rows
    stts_left: int = 0  # of the samples of the row before
    duration: int = 0
    ctts_row: int = 0
    ctts_left: int = 0
    composition_offset: int = 0
    stss_row: int = 0
    keyframe_number: int = 0  # from 1
    stsc_row: int = 0
    chunk_count: int = 0
    chunk_left: int = 0
    description: int = 1
    offset: int = 0


class _Table:
    def __init__(self, box: Box, layout: str) -> None:
        self.box = box
        self.count = box.number("I", 4)
        self._row = struct.Struct(">" + layout)
        box.check_table(8, self.count, self._row.size)

    def __getitem__(self, number: int) -> tuple[Any, ...]:
        return self._row.unpack_from(self.box.payload, 8 + number * self._row.size)


def read_samples(moov: Box, track: Track, cursor: Cursor | None = None) -> Iterator[Sample]:
    """Yield the track's samples in decode order, with offsets from the start of the file.

    The cursor is moved past each sample before that is yielded.
    """
    stbl = trak_of(moov, track.id).require("mdia", "minf", "stbl")
    stsz = stbl.find("stsz") or stbl.find("stz2")
    if stsz is None or stsz.number("I", 8) == 0:
        return
    reader = _Reader(stbl, stsz, track, cursor or Cursor())
    yield from reader.joined_frames() if reader.counts_pcm_frames else reader.samples()


class _Reader:
    def __init__(self, stbl: Box, stsz: Box, track: Track, cursor: Cursor) -> None:
        self._at, self._track, self._stsz = cursor, track, stsz
        self._count = stsz.number("I", 8)
        self._fixed_size = stsz.number("I", 4) if stsz.type == "stsz" else 0
        self._size_bits = 32 if stsz.type == "stsz" else stsz.number("B", 7)
        if self._size_bits not in (4, 8, 16, 32):
            raise stsz.invalid(f"has sizes of {self._size_bits} bits")
        if not self._fixed_size:
            stsz.check_table(12, (self._count * self._size_bits + 7) // 8, 1)
        co64, ctts = stbl.find("co64"), stbl.find("ctts")
        stss = stbl.find("stss") if track.kind == "video" else None
        self._stts = _Table(stbl.require("stts"), "II")
        self._stsc = _Table(stbl.require("stsc"), "III")
        self._chunks = _Table(co64, "Q") if co64 else _Table(stbl.require("stco"), "I")
        self._ctts = _Table(ctts, "Ii") if ctts else None
        self._stss = _Table(stss, "I") if stss else None

    @property
    def counts_pcm_frames(self) -> bool:
        rows = range(min(self._stts.count, _MOST_PCM_ROWS))
        is_alike = self._track.kind == "audio" and self._fixed_size > 0 and len(rows) > 0
        return is_alike and all(self._stts[row][1] == 1 for row in rows)

    def samples(self) -> Iterator[Sample]:
        at = self._at
        while at.number < self._count:
            while not at.chunk_left:
                self._next_chunk()
            while not at.stts_left:
                self._next_duration()
            while not at.ctts_left:
                self._next_composition_offset()
            size, is_keyframe = self._fixed_size or self._size(), self._is_keyframe()
            times = (at.duration, at.composition_offset)
            sample = Sample(at.offset, size, *times, is_keyframe, at.description)
            at.stts_left, at.ctts_left = at.stts_left - 1, at.ctts_left - 1
            yield self._passed(sample, 1)

    def joined_frames(self) -> Iterator[Sample]:
        """Yield uncompressed audio, which is listed a PCM frame at a time, in usable samples."""
        at = self._at
        while at.number < self._count:
            while not at.chunk_left:
                self._next_chunk()
            entry = self._track.entries[at.description - 1]
            block_frames, block_bytes = entry.frames_per_block or 1, entry.bytes_per_block
            if not block_bytes or (block_frames == 1 and self._fixed_size > 1):
                block_frames, block_bytes = 1, self._fixed_size
            step = block_frames * max(1, _PCM_FRAMES_PER_SAMPLE // block_frames)
            frames = min(step, at.chunk_left, self._count - at.number)
            size = -(-frames // block_frames) * block_bytes
            yield self._passed(Sample(at.offset, size, frames, 0, True, at.description), frames)

    def _passed(self, sample: Sample, count: int) -> Sample:
        at = self._at
        at.number, at.chunk_left = at.number + count, at.chunk_left - count
        at.offset, at.decode_time = at.offset + sample.size, at.decode_time + sample.duration
        return sample

    def _size(self) -> int:
        number, bits, payload = self._at.number, self._size_bits, self._stsz.payload
        if bits == 4:
            return divmod(payload[12 + number // 2], 16)[number % 2]
        start = 12 + number * bits // 8
        return int.from_bytes(payload[start : start + bits // 8])

    def _is_keyframe(self) -> bool:
        at, stss = self._at, self._stss
        if stss is None or (stss.count == 0 and at.number == 0):
            return True
        while at.keyframe_number <= at.number and at.stss_row < stss.count:
            (at.keyframe_number,), at.stss_row = stss[at.stss_row], at.stss_row + 1
        return at.keyframe_number == at.number + 1

    def _next_duration(self) -> None:
        at = self._at
        if at.stts_row == self._stts.count:
            raise self._stts.box.invalid(f"times {at.number} samples of {self._count}")
        (at.stts_left, at.duration), at.stts_row = self._stts[at.stts_row], at.stts_row + 1

    def _next_composition_offset(self) -> None:
        at = self._at
        if self._ctts is None or at.ctts_row == self._ctts.count:
            at.ctts_left, at.composition_offset = self._count, 0
        else:
            at.ctts_left, at.composition_offset = self._ctts[at.ctts_row]
            at.ctts_row += 1

    def _next_chunk(self) -> None:
        at, stsc = self._at, self._stsc
        if at.chunk_count == self._chunks.count or stsc.count == 0:
            raise stsc.box.invalid(f"places {at.number} samples of {self._count}")
        if at.stsc_row < stsc.count and stsc[at.stsc_row][0] <= at.chunk_count + 1:
            at.stsc_row += 1
        first, chunk_samples, description = stsc[max(0, at.stsc_row - 1)]
        is_in_order = at.stsc_row < 2 or first > stsc[at.stsc_row - 2][0]
        if not (is_in_order and 1 <= description <= len(self._track.entries)):
            raise stsc.box.invalid(f"has an unusable entry for chunk {first}")
        (at.offset,), at.chunk_count = self._chunks[at.chunk_count], at.chunk_count + 1
        at.chunk_left, at.description = chunk_samples, description

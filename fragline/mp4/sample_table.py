"""The samples that a `moov` lists in its `stbl` (ISO/IEC 14496-12, 8.6 and 8.7).

Tables are walked lazily: counts that cost no bytes, such as a run of equal durations, cost no
memory either.
"""

import struct
from collections.abc import Iterator
from itertools import chain, count, islice, pairwise, repeat
from typing import Any

from fragline.mp4.boxes import Box
from fragline.mp4.movie import Track, track_id_of
from fragline.mp4.samples import Sample

_PCM_FRAMES_PER_SAMPLE = 4096


def read_samples(moov: Box, track: Track) -> Iterator[Sample]:
    """Yield the track's samples in decode order, with offsets from the start of the file."""
    trak = next(b for b in moov.children() if b.type == "trak" and track_id_of(b) == track.id)
    stbl = trak.require("mdia", "minf", "stbl")
    stsz = stbl.find("stsz") or stbl.find("stz2")
    sample_count = stsz.number("I", 8) if stsz else 0
    if stsz is None or sample_count == 0:
        return
    stts = stbl.require("stts")
    timed_count = sum(run for run, _ in _rows(stts, "II"))
    if timed_count < sample_count:
        raise stts.invalid(f"times {timed_count} samples of {sample_count}")
    chunks = _chunks(stbl, track, sample_count)
    counts_pcm_frames = (
        track.kind == "audio"
        and stsz.type == "stsz"
        and stsz.number("I", 4) > 0
        and all(duration == 1 for _, duration in _rows(stts, "II"))
    )
    if counts_pcm_frames:
        yield from _pcm_samples(chunks, track, stsz.number("I", 4))
        return
    ctts = stbl.find("ctts")
    columns = zip(
        _sizes(stsz, sample_count),
        _expand(stts, "II"),
        chain(_expand(ctts, "Ii") if ctts else (), repeat(0)),
        _keyframes(stbl.find("stss") if track.kind == "video" else None),
        strict=False,
    )
    for offset, chunk_samples, description in chunks:
        for size, duration, composition_offset, is_keyframe in islice(columns, chunk_samples):
            yield Sample(offset, size, duration, composition_offset, is_keyframe, description)
            offset += size


def _rows(box: Box, layout: str) -> Iterator[tuple[Any, ...]]:
    row = struct.Struct(">" + layout)
    return row.iter_unpack(box.table(8, box.number("I", 4), row.size))


def _expand(box: Box, layout: str) -> Iterator[int]:
    return chain.from_iterable(repeat(value, run) for run, value in _rows(box, layout))


def _sizes(box: Box, sample_count: int) -> Iterator[int]:
    if box.type == "stsz" and box.number("I", 4):
        return repeat(box.number("I", 4), sample_count)
    bits = 32 if box.type == "stsz" else box.number("B", 7)
    if bits == 4:
        return chain.from_iterable(divmod(b, 16) for b in box.table(12, (sample_count + 1) // 2, 1))
    if bits not in (8, 16, 32):
        raise box.invalid(f"has sizes of {bits} bits")
    layout = {8: ">B", 16: ">H", 32: ">I"}[bits]
    return (size for (size,) in struct.iter_unpack(layout, box.table(12, sample_count, bits // 8)))


def _keyframes(stss: Box | None) -> Iterator[bool]:
    numbers = {number for (number,) in _rows(stss, "I")} if stss else None
    if numbers is None:
        return repeat(True)
    return map((numbers or {1}).__contains__, count(1))


def _chunks(stbl: Box, track: Track, sample_count: int) -> Iterator[tuple[int, int, int]]:
    """Yield each chunk's offset, number of samples and sample description."""
    stsc, co64 = stbl.require("stsc"), stbl.find("co64")
    offsets = _rows(co64, "Q") if co64 else _rows(stbl.require("stco"), "I")
    left = sample_count
    layouts = chain(_rows(stsc, "III"), [(1 << 32, 0, 0)])
    for (first, chunk_samples, description), (next_first, _, _) in pairwise(layouts):
        if next_first <= first or not 1 <= description <= len(track.entries):
            raise stsc.invalid(f"has an unusable entry for chunk {first}")
        for (offset,) in islice(offsets, next_first - first):
            yield offset, min(chunk_samples, left), description
            left -= min(chunk_samples, left)
    if left:
        raise stsc.invalid(f"places {sample_count - left} samples of {sample_count}")


def _pcm_samples(
    chunks: Iterator[tuple[int, int, int]], track: Track, declared_size: int
) -> Iterator[Sample]:
    # Uncompressed audio is listed one PCM frame at a time; join frames into usable samples.
    for offset, frames, description in chunks:
        entry = track.entries[description - 1]
        block_frames, block_bytes = entry.frames_per_block or 1, entry.bytes_per_block
        if not block_bytes or (block_frames == 1 and declared_size > 1):
            block_frames, block_bytes = 1, declared_size
        step = block_frames * max(1, _PCM_FRAMES_PER_SAMPLE // block_frames)
        for done in range(0, frames, step):
            duration = min(step, frames - done)
            size = -(-duration // block_frames) * block_bytes
            yield Sample(offset, size, duration, 0, True, description)
            offset += size

"""Finds the sound in what lies between an `mdat`'s pictures."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import av
from av.audio.codeccontext import AudioCodecContext

from fragline.mp4.movie import Track
from fragline.mp4.samples import Sample
from stepruntime.convert.rebuild.pictures import ReadAt
from stepruntime.decode.decoders import open_decoder

_PCM_FRAMES_PER_SAMPLE = 4096
_AAC_CHANNEL_BYTES = 768  # at most, in one frame
_MOST_MISSES = 2000  # in one gap
_LARGEST_GAP_BYTES = 4 << 20
_GOPRO_MARK, _GOPRO_MARK_BYTES, _GOPRO_SOUND = b"GP", 16, b"\4"
_FREE_BOX = re.compile(rb"\0[\0-\x0f]..(?:free|skip)", re.DOTALL)


def sound_in(gaps: Iterable[range], read_at: ReadAt, track: Track) -> list[Sample]:
    """Return a track's samples, or none if its codec cannot be told from other bytes."""
    entry = track.entries[0]
    pieces = (piece for gap in gaps for piece in _without_boxes(gap[:_LARGEST_GAP_BYTES], read_at))
    if entry.codec == "aac":
        splitter = _AacSplitter(track)
        return [sample for offset, data in pieces for sample in splitter.split(offset, data)]
    if not (entry.frames_per_block and entry.bytes_per_block):
        return []
    blocks = max(1, _PCM_FRAMES_PER_SAMPLE // entry.frames_per_block)
    step, samples = blocks * entry.bytes_per_block, []
    for offset, data in pieces:
        for at in range(0, len(data) - entry.bytes_per_block + 1, step):
            count = min(step, len(data) - at) // entry.bytes_per_block
            ticks = count * entry.frames_per_block * track.timescale // (entry.sample_rate or 1)
            samples.append(Sample(offset + at, count * entry.bytes_per_block, ticks, 0, True, 1))
    return samples


def _without_boxes(gap: range, read_at: ReadAt) -> Iterator[tuple[int, bytes]]:
    """Yield a gap's bytes around its `free` boxes, in which cameras keep their GPS."""
    data, at = read_at(gap.start, len(gap)), 0
    if data.startswith(_GOPRO_MARK):
        yield from ((gap.start + start, frame) for start, frame in _marked_sound(data))
        return
    for found in _FREE_BOX.finditer(data):
        end = found.start() + int.from_bytes(found[0][:4])
        if at <= found.start() and found.end() <= end <= len(data):
            yield gap.start + at, data[at : found.start()]
            at = end
    yield gap.start + at, data[at:]


def _marked_sound(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the sound of a GoPro, which puts a mark with a kind and a size before each sample."""
    at = 0
    while data.startswith(_GOPRO_MARK, at):
        start = at + _GOPRO_MARK_BYTES
        kind, at = data[at + 2 : at + 3], start + int.from_bytes(data[at + 4 : at + 8])
        if kind == _GOPRO_SOUND and at <= len(data):
            yield start, data[start:at]


class _AacSplitter:
    """A raw AAC frame states no length. It ends at the first place where a decoder takes it."""

    def __init__(self, track: Track) -> None:
        self._track, channels = track, track.entries[0].channels
        decoder = open_decoder(track, 1)
        assert isinstance(decoder, AudioCodecContext)
        self._decoder = decoder
        self._longest = _AAC_CHANNEL_BYTES * max(channels, 2)
        self._first_bytes = (0x20, 0x21) if channels == 2 else (0x00, 0x01)  # a pair, or a single

    def split(self, offset: int, data: bytes) -> Iterator[Sample]:
        at, miss_count, is_in_step = 0, 0, True
        while at < len(data) and miss_count < _MOST_MISSES:
            may_start = is_in_step or data[at] in self._first_bytes
            size, ticks = self._frame_at(data, at, is_in_step) if may_start else (0, 0)
            if is_in_step := size > 0:
                yield Sample(offset + at, size, ticks, 0, True, 1)
            at, miss_count = at + max(size, 1), miss_count + (may_start and not size)

    def _frame_at(self, data: bytes, at: int, tries_all: bool) -> tuple[int, int]:
        """Return the size and the duration of the frame that starts there, or zeros."""
        ends = range(at + 2, min(at + self._longest, len(data)) + 1)
        likely = (end for end in ends if end == len(data) or data[end] in self._first_bytes)
        for end in chain(likely, ends if tries_all else ()):
            last_bits = data[end - 2] << 8 | data[end - 1]
            # Its last element is three ones, and zeros fill up the byte.
            if data[end - 1] and last_bits // (last_bits & -last_bits) & 7 == 7:
                with suppress(av.FFmpegError):
                    frames = self._decoder.decode(av.Packet(data[at:end]))
                    if len(frames) == 1:
                        rate = frames[0].sample_rate
                        return end - at, round(frames[0].samples * self._track.timescale / rate)
                self._decoder.flush_buffers()
        return 0, 0

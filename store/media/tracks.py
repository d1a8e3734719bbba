"""One track of a file as a byte stream of known length.

A rendition is of what had arrived when the file's row was read, and only ever grows at its end.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from fragline.errors import Refusal
from fragline.mp4.movie import OPEN_END, Edits, Movie, Part, Track
from fragline.mp4.write import (
    FRAGMENT_HEADER_BYTES,
    SAMPLE_HEADER_BYTES,
    fragment_header,
    init_segment,
)
from store.database import Reader
from store.database.schema import FileRow
from store.files.model import timeline_of
from store.media.reader import Media, Piece, slices_of
from store.media.samples import Segment
from store.media.segments import last_at_or_before, read_segments


class Rendition(NamedTuple):
    size: int
    read: Callable[[int, int], AsyncIterator[bytes]]  # takes an offset and a size


class TrackStream:
    """One track as a fragmented MP4 whose times, after its edit list, are the file's."""

    def __init__(self, media: Media, file: FileRow, movie: Movie, track_id: int) -> None:
        if track_id not in movie.tracks:
            known = ", ".join(map(str, movie.tracks))
            raise Refusal("track_not_found", f"The file has no such track. It has: {known}.")
        self._media, self._file_id, self._movie = media, file.id, movie
        self._track = movie.tracks[track_id]
        timeline = timeline_of(file)
        self._state = state = timeline.tracks[track_id]
        # Until zero is fixed the times written here could change, and served bytes never may.
        self._has_times = timeline.zero is not None
        self._numbers = range(state.segment_count if self._has_times else 0)
        zero_tick = timeline.clock(track_id).zero_tick
        # `tfdt` has no sign: what is decoded before zero moves all up, and an edit moves it back.
        self._lead_ticks = _lead_ticks(self._track, zero_tick, state.first_decode_time)
        self._shift = self._lead_ticks - zero_tick
        edits = Edits(Fraction(0), self._lead_ticks or None)
        if state.shown_until is not None:
            end = max(state.shown_until + self._shift, self._lead_ticks)
            edits = edits._replace(parts=(Part(self._lead_ticks, min(end, OPEN_END)),))
        self._init = init_segment([replace(self._track, edits=edits)], self._track.timescale)

    def rendition(self) -> Rendition:
        if not self._has_times:
            raise Refusal("media_not_found", "No media has arrived yet.")
        state = self._state
        return Rendition(
            self._offset(state.segment_count, state.sample_count, state.byte_count), self._read
        )

    def summary(self) -> dict[str, Any]:
        state, track = self._state, self._track
        has_samples = bool(self._numbers)
        return {
            "track": track.id,
            "type": track.kind,
            "codec": track.codec,
            "timescale": track.timescale,
            "duration": state.decode_end - (state.first_decode_time or 0) if has_samples else 0,
            "sample_count": state.sample_count if has_samples else 0,
            "media_time": self._lead_ticks,
            "initSegment": {"offset": 0, "size": len(self._init)},
        }

    async def index(self) -> AsyncIterator[dict[str, int]]:
        async for segment in self._media.segments(self._file_id, self._track.id, self._numbers):
            header_bytes = FRAGMENT_HEADER_BYTES + SAMPLE_HEADER_BYTES * segment.sample_count
            yield {
                "cts": segment.presentation_start + self._shift,
                "dts": segment.decode_time + self._shift,
                "duration": segment.duration,
                "offset": self._offset_of(segment),
                "size": header_bytes + segment.byte_count,
            }

    def _offset(self, segment_count: int, sample_count: int, byte_count: int) -> int:
        headers = FRAGMENT_HEADER_BYTES * segment_count + SAMPLE_HEADER_BYTES * sample_count
        return len(self._init) + headers + byte_count

    def _offset_of(self, segment: Segment) -> int:
        return self._offset(segment.number, segment.samples_before, segment.bytes_before)

    def _locate(self, reader: Reader, offset: int) -> tuple[int, int]:
        def offset_of(number: int) -> int:
            (segment,) = read_segments(reader, self._file_id, self._track.id, number, number + 1)
            return self._offset_of(segment)

        first = last_at_or_before(self._numbers, offset, offset_of)
        return first, offset_of(first)

    async def _read(self, offset: int, size: int) -> AsyncIterator[bytes]:
        first, first_offset = None, 0
        if offset >= len(self._init):
            first, first_offset = await self._media.database.read(self._locate, offset)
        async for chunk in self._media.read(self._pieces(first), offset - first_offset, size):
            yield chunk

    async def _pieces(self, first: int | None) -> AsyncIterator[Piece]:
        if first is None:
            yield self._init
        numbers = self._numbers[first:]
        async for segment in self._media.segments(self._file_id, self._track.id, numbers):
            run = await self._media.run_of(segment, self._movie)
            run.decode_time = max(0, segment.decode_time + self._shift)
            yield await asyncio.to_thread(fragment_header, segment.number, [run])
            for piece in slices_of(segment, run):
                yield piece


def _lead_ticks(track: Track, zero_tick: int, first_decode_time: int | None) -> int:
    if not track.is_media or first_decode_time is None:
        return 0
    return max(0, zero_tick - first_decode_time)

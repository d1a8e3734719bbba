"""Writes tracks into an MP4, each with an edit list that says where it starts."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from fractions import Fraction
from typing import IO

import av
from av.container import OutputContainer
from av.stream import Stream

from fragline.mp4.boxes import box_at, read_header
from fragline.mp4.verify import MAX_SAMPLE_S
from stepruntime.convert.remux.clock import SampleOrder
from stepruntime.convert.remux.demux import Packet
from stepruntime.convert.remux.survey import SurveyedTrack

_MOVIE_TIMESCALE = 90_000
_OPTIONS = {
    "fflags": "+bitexact",
    "strict": "unofficial",  # MP3 below 16 kHz
    "use_editlist": "1",
    "movie_timescale": str(_MOVIE_TIMESCALE),
    "max_interleave_delta": "1",  # wait for no track: the fragmenter interleaves
}


class CannotMux(Exception):
    """MP4 cannot hold a track as it is."""


@contextmanager
def open_output(target: IO[bytes], creation_time: str) -> Iterator[OutputContainer]:
    target.seek(0)
    target.truncate()
    output = av.open(target, "w", format="mp4", container_options=_OPTIONS)
    with suppress(ValueError):
        created = datetime.fromisoformat(creation_time)
        # FFmpeg would take a time with no zone for this machine's local time.
        output.metadata["creation_time"] = created.replace(tzinfo=created.tzinfo or UTC).isoformat()
    try:
        yield output
    except BaseException:
        with suppress(Exception):  # the first failure is the one to tell
            output.close()
        raise
    output.close()


def video_time_base(source: Stream) -> Fraction:
    """Return a time base that is exact for the source, and holds an hour in 31 bits."""
    rate = source.time_base.denominator if source.time_base else _MOVIE_TIMESCALE
    return Fraction(1, rate * -(-10_000 // rate) if rate <= 240_000 else _MOVIE_TIMESCALE)


class TrackWriter:
    """Make it once the header is written, which settles the stream's time base."""

    def __init__(
        self, output: OutputContainer, stream: Stream, track: SurveyedTrack, depth: int
    ) -> None:
        assert stream.time_base
        self.timescale = stream.time_base.denominator
        self._output, self._stream, self._track, self._depth = output, stream, track, depth
        self._order: SampleOrder | None = None
        self._start = round(track.start_s * self.timescale)
        self._lift = self._first_dts = self._last_dts = 0

    def write(self, packet: Packet, time_s: float, duration_s: float) -> None:
        pts, duration = round(time_s * self.timescale), max(1, round(duration_s * self.timescale))
        if is_first := self._order is None:
            lowest = min(pts, round(self._track.lowest_s * self.timescale))
            self._order = SampleOrder(self._depth, lowest, duration)
            # The muxer makes room for an empty edit only if the first sample is after zero.
            self._lift = max(0, self.timescale // 1000 - pts) if self._start else 0
        dts, pts = self._order.next(pts)
        if is_first:
            self._first_dts = self._last_dts = dts
        if max(dts - self._last_dts, pts - dts) > MAX_SAMPLE_S * self.timescale:
            raise CannotMux
        self._last_dts = dts
        packet.stream, packet.time_base = self._stream, Fraction(1, self.timescale)
        packet.dts, packet.pts, packet.duration = dts + self._lift, pts + self._lift, duration
        self._output.mux_one(packet)

    def edit(self) -> tuple[int, int]:
        """Return the delay in the movie's ticks, and the first time shown in the track's."""
        if self._order is None:
            raise CannotMux
        return round(self._track.start_s * _MOVIE_TIMESCALE), max(0, self._start - self._first_dts)


def correct_edits(target: IO[bytes], edits: list[tuple[int, int]]) -> None:
    """Correct the edit lists that FFmpeg wrote."""
    # FFmpeg shows a late track from its first sample on, even if that one was hidden.
    offset = target.seek(0)
    while (header := read_header(target.read(16), 0, offset)) and header.type != "moov":
        offset = target.seek(offset + header.size)
    target.seek(offset)
    traks = [box for box in box_at(target.read(), offset).children() if box.type == "trak"]
    for trak, (delay, media_time) in zip(traks, edits, strict=True):
        elst = trak.require("edts", "elst")
        if elst.number("I", 4) == 2:
            layout = "QqIQqI" if elst.number("B") else "IiIIiI"
            _, empty, rate, duration, old_media_time, _ = elst.unpack(layout, 8)
            mdhd = trak.require("mdia", "mdhd")
            timescale = mdhd.number("I", 20 if mdhd.number("B") else 12)
            duration -= (media_time - old_media_time) * _MOVIE_TIMESCALE // timescale
            target.seek(elst.payload_offset + 8)
            rows = (delay, empty, rate, max(0, duration), media_time, rate)
            target.write(struct.pack(">" + layout, *rows))
    target.flush()

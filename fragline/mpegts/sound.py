"""The frames in a sound track's PES packets, and their times."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fragline.bitstream import audio
from fragline.bitstream.audio import HEAD_BYTES, FrameReader, SoundFrame
from fragline.mp4.movie import Track
from fragline.mp4.write import sound_entry
from fragline.mpegts.program import CLOCK_RATE, Pes
from fragline.timeline.clock import divide_to_nearest

# How each codec's frames are read, and the byte with which they begin.
_FRAMING: dict[str, tuple[FrameReader, bytes]] = {
    "aac": (audio.adts_frame, b"\xff"),
    "mpeg": (audio.mpeg_frame, b"\xff"),
    "ac3": (audio.ac3_frame, b"\x0b"),
}
_JITTER_S = 0.05  # a time that strays less from the count of samples is no gap
_entry_of = lru_cache(64)(sound_entry)


class Sound(NamedTuple):
    """One frame. Times are in the track's ticks."""

    time: int
    duration: int
    data: bytes


@dataclass(slots=True)
class SoundReader:
    """One track's place. It is stored while a file arrives."""

    next_time: int | None = None  # in the track's ticks
    rest: str = ""  # in hex: the start of a frame that the next PES packet ends
    is_adrift: bool = False  # bytes were lost, so the next stated time counts however near it is

    def read(
        self, pes: Pes, codec: str, track: Track, clocks: Callable[[int], list[int]]
    ) -> list[Sound]:
        """Return its frames. `clocks` gives what a stated time may mean, the likeliest first."""
        rest, sounds = bytes.fromhex(self.rest), []
        data, pts, used = rest + pes.data, pes.pts, 0
        for at, frame in frames_in(data, codec):
            self.is_adrift |= at > used
            if at + frame.size > len(data):
                used = at
                break
            if pts is not None and at >= len(rest):
                self._note_time(clocks(pts), track.timescale)
                pts = None
            used, rate = at + frame.size, frame.setup.sample_rate
            if self.next_time is not None:
                # A frame of another format keeps its header, from which a decoder learns of it.
                is_as_declared = _entry_of(frame.setup) == track.entries[0]
                duration = divide_to_nearest(frame.sample_count * track.timescale, rate)
                body = data[at + frame.header_size * is_as_declared : used]
                sounds.append(Sound(self.next_time, duration, body))
                self.next_time += duration
        else:
            used = max(used, len(data) - HEAD_BYTES + 1)
        is_damaged = bool(pes.unit.lost_count) or pes.is_filled is False
        self.rest = "" if is_damaged else data[used:].hex()
        self.is_adrift |= is_damaged
        return sounds

    def _note_time(self, meanings: list[int], timescale: int) -> None:
        time, *others = (divide_to_nearest(ticks * timescale, CLOCK_RATE) for ticks in meanings)
        if any(abs(other - (self.next_time or 0)) < _JITTER_S * timescale for other in others):
            time = min(time, *others, key=lambda each: abs(each - (self.next_time or 0)))
        # Times are rounded twice, and so are often one tick out.
        allowed = 2 if self.is_adrift else _JITTER_S * timescale
        if self.next_time is None or abs(time - self.next_time) > allowed:
            self.next_time = time
        self.is_adrift = False


def frames_in(data: bytes, codec: str) -> Iterator[tuple[int, SoundFrame]]:
    """Yield each frame with its offset. The last may be cut short."""
    (read, first_byte), at, is_in_step = _FRAMING[codec], 0, True
    while 0 <= at <= len(data) - HEAD_BYTES:
        frame = read(data[at : at + HEAD_BYTES])
        if frame and not is_in_step:  # a header that was searched for may be chance
            following = data[at + frame.size : at + frame.size + HEAD_BYTES]
            is_last = at + frame.size == len(data)
            frame = frame if is_last or (len(following) == HEAD_BYTES and read(following)) else None
        is_in_step = frame is not None
        if frame:
            yield at, frame
        at = at + frame.size if frame else data.find(first_byte, at + 1)

"""Makes one camera's fragments from the next bytes of a stream.

It reads from the start of the group of pictures that is not whole yet, so its state is an offset, a
few times and a few packets, and an upload can stop anywhere and go on in another process.
"""

import base64
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

from fragline.bitstream.h264 import as_sample
from fragline.bitstream.video import SYNTAXES
from fragline.mp4 import groups
from fragline.mp4.movie import Movie
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.write import fragment_header
from fragline.mpegts.packets import Packets
from fragline.mpegts.pictures import USUAL_TICKS, Picture, pictures_in, times_of, usual_step
from fragline.mpegts.program import CLOCK_RATE, Pes, Program, Slot, unwrapped
from fragline.mpegts.sound import Sound, SoundReader

FileWarning = tuple[str, str, int]  # code, message, count

_RUNS_IN_MOOF = 100
_LONGEST_LEAD_TICKS = 10 * CLOCK_RATE  # of one track over another in the stream
_MOST_CARRIED_BYTES = 256 << 10
_LOST = "Packets of the stream are missing, so some pictures or sound are damaged."
_NO_KEYFRAME = "The recording starts between keyframes; the pictures before the first are left out."
_RESET = "The recording's clock jumps; what follows continues from the previous end."
_LATE_TRACK = "The stream gains a track or changes a codec on its way; that part is left out."


class Moof(NamedTuple):
    """A `moof` with its `mdat`."""

    chunks: list[bytes]
    sample_count: int


class _Run(NamedTuple):
    run: TrackRun
    samples: list[bytes]


@dataclass
class Demuxer:
    stride: int
    slots: dict[int, Slot]  # by track, with the video first
    ticks: int  # the next picture's decode time, near enough to unwrap others by
    offset: int = 0  # of the next bytes that it needs
    carried: bytes = b""
    sounds: dict[int, SoundReader] = field(default_factory=dict)
    # What is added to the stream's times since the clock's last reset, and what was before it.
    shifts: list[int] = field(default_factory=lambda: [0, 0])
    end_ticks: int = 0  # of the last picture's decoding, with the shift
    is_after_reset: bool = False
    usual_ticks: int = USUAL_TICKS  # from one picture to the next
    elapsed_ticks: int = 0
    has_keyframe: bool = False
    has_lost_track: bool = False
    # The packets of private streams that it has passed, each with a time. They are not stored.
    private: list[tuple[int, bytes]] = field(default_factory=list)

    def dump(self) -> dict[str, Any]:
        return vars(self) | {
            "private": [],
            "carried": base64.b64encode(self.carried).decode(),
            "slots": [[track_id, *slot] for track_id, slot in self.slots.items()],
            "sounds": [[track_id, asdict(each)] for track_id, each in self.sounds.items()],
        }

    @classmethod
    def load(cls, state: dict[str, Any]) -> Self:
        loaded: dict[str, Any] = {
            "private": [],
            "carried": base64.b64decode(state["carried"]),
            "slots": {track_id: Slot(*slot) for track_id, *slot in state["slots"]},
            "sounds": {track_id: SoundReader(**each) for track_id, each in state["sounds"]},
        }
        return cls(**state | loaded)

    def take(
        self, data: bytes, movie: Movie, flushes: bool = False
    ) -> tuple[list[Moof], list[FileWarning]]:
        """Give it the bytes from `offset` on. If it `flushes`, it waits for none that follow."""
        program = Program(Packets(self.carried, data, self.stride))
        syntax = SYNTAXES[self._video.codec]()
        pictures = pictures_in(program.tracks[self._video], syntax, self.ticks)
        packets, moofs, warnings = program.packets, list[Moof](), list[FileWarning]()
        if flushes and pictures and self._ends_in_picture(program, data[packets.end :]):
            del pictures[-1]
        starts = list(_group_starts(pictures, packets.carried_count))
        ends = [(number, pictures[number].start or 0) for number in starts]
        unread = {n: deque(program.tracks[slot]) for n, slot in list(self.slots.items())[1:]}
        for last in (queue[-1] for queue in unread.values() if flushes and queue):
            if last.is_filled is None:  # one that states no length ends with the stream
                last.unit.closed_at = len(packets)
        first, cut = 0, 0
        for end, until in [*ends, (len(pictures), len(packets) + 1)] if flushes else ends:
            if self.is_after_reset and pictures[first:end]:
                self._join(pictures[first], unread, movie, until)
                warnings.append(("discontinuity", _RESET, 1))
            runs = self._video_runs(pictures[first:end], pictures[end : end + 1], warnings)
            self._note_private(program, pictures[first:end], range(cut, until))
            runs += self._sound_runs(unread, movie, until, warnings)
            for at in range(0, len(runs), _RUNS_IN_MOOF):
                moofs.append(_moof(runs[at : at + _RUNS_IN_MOOF]))
            first, cut = end, until
        if flushes:
            self.offset, self.carried = self.offset + packets.end, program.carried_to(cut, [])
        elif cut:
            self.offset += packets.offset_of(cut)
            self.carried = self._carried_to(program, cut)
        if cut and self._has_new_tracks(program, cut) and not self.has_lost_track:
            self.has_lost_track = True
            warnings.append(("track_dropped", _LATE_TRACK, 1))
        return moofs, warnings

    @property
    def _video(self) -> Slot:
        return next(iter(self.slots.values()))

    def _note_private(self, program: Program, pictures: list[Picture], packets: range) -> None:
        """Keep the private packets among these, with the time of the picture before each."""
        first, end = (bisect_left(program.private, (n,)) for n in (packets.start, packets.stop))
        for number, payload in program.private[first:end]:
            before = (
                p for p in reversed(pictures) if p.pts and p.start is not None and p.start < number
            )
            ticks = next(
                (picture.pts or 0 for picture in before),
                pictures[0].ticks if pictures else self.ticks,
            )
            self.private.append((ticks + self.shifts[0], payload))

    def _carried_to(self, program: Program, cut: int) -> bytes:
        carried = program.carried_to(cut, list(self.slots.values())[1:])
        return carried if len(carried) <= _MOST_CARRIED_BYTES else program.carried_to(cut, [])

    def _ends_in_picture(self, program: Program, rest: bytes) -> bool:
        """Return whether the last picture is cut short. `rest` follows the last whole packet."""
        last = program.tracks[self._video][-1]
        if last.is_filled is not None or not rest:
            return last.is_filled is False
        # An encoder pads a picture's last packet, unless the picture happens to fill it.
        return not last.unit.is_padded

    def _has_new_tracks(self, program: Program, cut: int) -> bool:
        known = self.slots.values()
        return any(
            slot not in known and track and track[0].unit.first < cut
            for slot, track in program.tracks.items()
            if slot.kind in ("audio", "other") or slot[:2] == self._video[:2]
        )

    def _join(
        self, first: Picture, unread: dict[int, deque[Pes]], movie: Movie, until: int
    ) -> None:
        """Find the least shift with which no track overlaps its own past."""
        shift = self.end_ticks - first.ticks
        for track_id, reader in self.sounds.items():
            end = (reader.next_time or 0) * CLOCK_RATE // movie.tracks[track_id].timescale
            begun = (pes.pts for pes in unread[track_id] if pes.unit.first < until)
            for pts in (each for each in begun if each is not None and reader.next_time):
                ticks = unwrapped(pts, first.ticks)
                by_old_clock = unwrapped(pts + self.shifts[0], end)
                if abs(ticks - first.ticks) < min(abs(by_old_clock - end), _LONGEST_LEAD_TICKS):
                    shift = max(shift, end + 1 - ticks)
                    break
        self.shifts = [shift, self.shifts[0]]

    def _video_runs(
        self, pictures: list[Picture], following: list[Picture], warnings: list[FileWarning]
    ) -> list[_Run]:
        if count := sum(picture.lost_count for picture in pictures):
            warnings.append(("packets_lost", _LOST, count))
        kept = pictures if self.has_keyframe else _from_first_keyframe(pictures)
        if len(kept) < len(pictures):
            warnings.append(("samples_dropped", _NO_KEYFRAME, len(pictures) - len(kept)))
        if not kept:
            return []
        if kept[0].pts is None:
            kept[0].pts = self.ticks
        last_ticks = next(each.ticks for each in reversed(kept) if each.pts is not None)
        goes_on = following and not following[0].is_after_reset(last_ticks)
        shown, decoded = times_of(kept, following[0].ticks if goes_on else None, self.usual_ticks)
        self.usual_ticks = usual_step(shown, self.usual_ticks)
        self.has_keyframe, self.ticks = True, following[0].ticks if following else decoded[-1]
        self.elapsed_ticks += decoded[-1] - decoded[0]
        self.end_ticks = decoded[-1] + self.shifts[0]
        self.is_after_reset = bool(following) and not goes_on
        samples = [
            Sample(0, picture.size, end - start, pts - start, picture.is_keyframe, 1)
            for picture, pts, (start, end) in zip(kept, shown, pairwise(decoded), strict=True)
        ]
        run = TrackRun.of(next(iter(self.slots)), decoded[0] + self.shifts[0], samples)
        return [_Run(run, [as_sample(picture.units) for picture in kept])]

    def _sound_runs(
        self, unread: dict[int, deque[Pes]], movie: Movie, until: int, warnings: list[FileWarning]
    ) -> Iterator[_Run]:
        """Yield the sound of the PES packets that end before that packet."""
        near_ticks = self.end_ticks if self.has_keyframe else self.ticks

        def clocks(pts: int) -> list[int]:  # sound may cross a reset later than the picture
            return [unwrapped(pts + shift, near_ticks) for shift in self.shifts]

        for track_id, queue in unread.items():
            reader, sounds = self.sounds.setdefault(track_id, SoundReader()), list[Sound]()
            codec, track = self.slots[track_id].codec, movie.tracks[track_id]
            while queue and (ended_at := queue[0].ended_at) is not None and ended_at < until:
                sounds += reader.read(pes := queue.popleft(), codec, track, clocks)
                if pes.unit.lost_count:
                    warnings.append(("packets_lost", _LOST, pes.unit.lost_count))
            yield from _runs_of(track_id, sounds)


def _group_starts(pictures: list[Picture], least_packet: int) -> Iterator[int]:
    """Yield the numbers of the pictures that begin a group, by the rule for an ordinary MP4."""
    first, size, start_ticks, ticks = 0, 0, None, 0
    for number, picture in enumerate(pictures):
        if picture.pts is not None:
            age_s = 0 if start_ticks is None else (picture.ticks - start_ticks) / CLOCK_RATE
            is_due = (
                (picture.is_keyframe and age_s >= groups.LEAST_FRAGMENT_S)
                or age_s >= groups.LONGEST_FRAGMENT_S
                or size >= groups.LARGEST_FRAGMENT_BYTES
                or number - first >= groups.MOST_FRAGMENT_SAMPLES
                or (start_ticks is not None and picture.is_after_reset(ticks))
            )
            if is_due and (picture.start or 0) > least_packet:
                yield number
                first, size, start_ticks = number, 0, None
            ticks = picture.ticks
            start_ticks = ticks if start_ticks is None else start_ticks
        size += picture.size


def _from_first_keyframe(pictures: list[Picture]) -> list[Picture]:
    """Leave out what comes before it, and what is shown before it, which refers to that."""
    for number, first in enumerate(pictures):
        if first.is_keyframe and first.pts is not None:
            return [each for each in pictures[number:] if each.pts is None or each.pts >= first.pts]
    return []


def _runs_of(track_id: int, sounds: list[Sound]) -> Iterator[_Run]:
    ends = [sound.time + sound.duration for sound in sounds]
    starts = [n for n, sound in enumerate(sounds) if not n or sound.time != ends[n - 1]]
    for first, end in pairwise([*starts, len(sounds)]):
        for at in range(first, end, groups.MOST_FRAGMENT_SAMPLES):
            some = sounds[at : min(end, at + groups.MOST_FRAGMENT_SAMPLES)]
            samples = (Sample(0, len(each.data), each.duration, 0, True, 1) for each in some)
            yield _Run(TrackRun.of(track_id, some[0].time, samples), [each.data for each in some])


def _moof(runs: list[_Run]) -> Moof:
    samples = [sample for each in runs for sample in each.samples]
    return Moof([fragment_header(0, [each.run for each in runs]), *samples], len(samples))

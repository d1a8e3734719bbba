"""Converts an MP4 whose edit list joins several parts into one that needs no such list.

The parts go through the render, which copies whole GOPs of H.264 and encodes the rest.
"""

import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from fractions import Fraction
from itertools import dropwhile, pairwise
from math import inf
from pathlib import Path
from typing import IO, Any

from fragline.errors import MediaError
from fragline.mp4.boxes import BoxScanner
from fragline.mp4.cameras import by_worth
from fragline.mp4.groups import most_sample_bytes
from fragline.mp4.movie import OPEN_END, Edits, Movie, Part, Track
from fragline.mp4.verify import Init, SampleGroup, verified_body, verify_fragment
from fragline.mp4.write import init_segment
from fragline.timeline import Advance, Timeline, TrackClock
from fragline.timeline.timeline import MAX_CUT_PICTURE_MS
from fragline.upload.recording import open_recording
from stepruntime.convert.fragmenter import Fragmented, Notice, fragmented
from stepruntime.decode.source import ParentChannel, SampleSource, TimedSample
from stepruntime.errors import StepError
from stepruntime.process.protocol import KeepBody, NextCamera, TrackJob
from stepruntime.process.render_plan import RenderPlan
from stepruntime.render.audio import AudioRender
from stepruntime.render.fragments import Packet, fragments
from stepruntime.render.video import VideoRender
from store.blobs import Extent, Item
from store.media.samples import Holder, Segment

MAX_PARTS = 10_000  # of one track; each may cost the decoding of a GOP

# The scratch copy is read as one fragment, which is in no store.
_HOLDER = Holder(0, Item("the copy", Extent("", 0, OPEN_END), None))
_ONE_FRAGMENT = {"fragment_number": 0, "file_offset": 0, "holders": (_HOLDER,)}


def splice(original: IO[bytes], scratch_folder: Path, parent: ParentChannel) -> list[Notice] | None:
    """Store the parts that an MP4's edit lists show, and return the warnings.

    Returns None, and stores nothing, for a file in another format or with nothing left out.
    """
    with ExitStack() as stack:
        notices: list[Notice] = []
        cameras = fragmented(original, notices) or _as_it_is(original, stack)
        media = [t for each in cameras for t in each.movie.tracks.values() if t.is_media]
        if not any(track.edits.parts for track in media):
            return None
        starts_s = [track.edits.delay_s for track in media if cameras[1:]]
        for number, camera in enumerate(cameras):
            parent.ask(NextCamera(number, len(cameras)))
            with tempfile.TemporaryFile(dir=scratch_folder) as file:
                notices += _splice(camera.movie, _Copy(camera, file), starts_s, parent)
    return list(dict.fromkeys(notices))


def _as_it_is(original: IO[bytes], stack: ExitStack) -> list[Fragmented]:
    """Return a fragmented MP4 as its one camera."""
    original.seek(0)
    try:
        recording = stack.enter_context(open_recording(original, "fragments"))
    except MediaError:
        return []
    init = recording.init
    return [Fragmented(init.movie, recording.init_bytes, recording.pieces)] if init else []


def _splice(
    movie: Movie, copy: "_Copy", other_starts_s: list[Fraction], parent: ParentChannel
) -> list[Notice]:
    filled = [track for track in by_worth(movie) if copy.segments[track.id]]
    starts_s = (track.edits.delay_s for track in filled if track.is_media)
    zero_s, notices = min([*starts_s, *other_starts_s], default=Fraction()), list[Notice]()
    with ExitStack() as stack:
        sources = [
            stack.enter_context(closing(_Spliced(copy, track, zero_s, parent))) for track in filled
        ]
        outputs = [_output_of(source) for source in sources]
        tracks = [replace(out, id=old.id) for old, (out, _) in zip(filled, outputs, strict=True)]
        parent.ask(KeepBody(init_segment(tracks, created_s=movie.created_s)))
        for body in fragments(tracks, [packets for _, packets in outputs]):
            parent.ask(KeepBody(body))
    for track in filled:
        if track.is_media:
            message = f"Track {track.id} is re-encoded as far as applying its edit list needs."
            notices.append(("track_reencoded", message, 1))
        if count := track.edits.speed_change_count:
            message = f"Track {track.id} has edits that change its speed, which stays as recorded."
            notices.append(("edits_ignored", message, count))
    return notices


class _Copy:
    """The recording's fragments in a scratch file, with the segments that a store would list."""

    def __init__(self, recording: Fragmented, file: IO[bytes]) -> None:
        init = verified_body(recording.init_bytes, None)
        assert isinstance(init, Init)
        given = init.movie
        tracks = {n: replace(track, edits=Edits()) for n, track in given.tracks.items()}
        self.file, self.movie = file, replace(given, tracks=tracks)
        self.timeline = Timeline.of(self.movie)
        self.segments: dict[int, list[Segment]] = {n: [] for n in tracks}
        # By track, the time and the segment's number of each place to start decoding from.
        self.starts: dict[int, list[tuple[int, int]]] = {n: [] for n in tracks}
        self._add(init.samples, 0)
        file.write(recording.init_bytes)
        for piece in recording.pieces:
            for group in _groups_of(piece.data, self.movie, file.tell()):
                self._add(group, file.tell())
            file.write(piece.data)
        self.byte_size = file.tell()
        file.flush()

    def _add(self, group: SampleGroup, file_offset: int) -> None:
        self.timeline.add(group, advance := Advance())
        for placed in advance.placements:
            place = {"box_offset": file_offset + placed.box_offset}
            fields: dict[str, Any] = placed._asdict() | place | _ONE_FRAGMENT
            self.segments[placed.track_id].append(Segment(*(fields[n] for n in Segment._fields)))
            is_video = self.movie.tracks[placed.track_id].kind == "video"
            start = placed.first_keyframe if is_video else placed.presentation_start
            if start is not None:
                self.starts[placed.track_id].append((start, placed.number))


def _groups_of(piece: bytes, movie: Movie, file_offset: int) -> list[SampleGroup]:
    scanner = BoxScanner()
    scanner.feed(piece)
    boxes = list(dropwhile(lambda box: box.type != "moof", scanner.finish()))
    if not boxes:
        return []
    fragment = verify_fragment(boxes, movie)
    fragment.check_position(file_offset)
    return fragment.groups


class _Spliced(SampleSource):
    """A track's samples part by part, with the times at which the edit list shows them."""

    def __init__(self, copy: _Copy, track: Track, zero_s: Fraction, parent: ParentChannel) -> None:
        edits, clock = track.edits, TrackClock(track.timescale * 1000, 1000, 0)
        if len(edits.parts) > MAX_PARTS:
            message = f"Track {track.id} has {len(edits.parts)} edits; the limit is {MAX_PARTS}."
            raise StepError("too_large", message)
        least_offset = copy.timeline.tracks[track.id].least_composition_offset
        job = TrackJob(copy.movie, copy.movie.tracks[track.id], clock, least_offset, range(0))
        super().__init__(job, parent)
        self._copy = copy
        self._shown = edits.parts or (Part(edits.media_time or 0, OPEN_END),)
        self._delay = round((edits.delay_s - zero_s) * track.timescale)

    def samples(self, last_tick: float = inf) -> Iterator[TimedSample]:
        number, room_bytes = 0, most_sample_bytes(self._copy.byte_size)
        for before, part in pairwise((self._shown[0], *self._shown)):
            shown_until = before.at + before.end - before.start
            if part.at - shown_until > self.track_job.track.timescale // 2:  # an empty edit
                self.gaps.append((self._delay + shown_until, self._delay + part.at))
            for sample in self._samples_in(part):
                if (room_bytes := room_bytes - sample.size * sample.is_shown) < 0:
                    message = "The file's edit list shows the same samples again and again."
                    raise StepError("unreadable_media", message)
                yield sample._replace(number=number)
                number += 1

    def _samples_in(self, part: Part) -> Iterator[TimedSample]:
        """Yield the part's samples in decode order, and the hidden ones around it."""
        track, shift = self.track_job.track, self._delay + part.at - part.start
        starts, segments = self._copy.starts[track.id], self._copy.segments[track.id]
        # One more than is needed to decode: sound and gradual refresh build on what came before.
        earlier = bisect_right(starts, part.start, key=lambda start: start[0]) - 2
        has_keyframe = track.kind != "video"
        for number in range(starts[earlier][1] if earlier >= 0 else 0, len(segments)):
            segment = segments[number]
            if segment.decode_time + self.track_job.least_composition_offset >= part.end:
                return
            if segment.gap_from is not None and segment.gap_from > part.start:
                self.gaps.append((segment.gap_from + shift, segment.presentation_start + shift))
            for sample in self._samples_of(segment):
                has_keyframe |= sample.is_keyframe
                if has_keyframe:
                    yield _moved(self._without_cut_picture(sample.within(*part[:2])), shift)

    def _without_cut_picture(self, sample: TimedSample) -> TimedSample:
        """Hide the picture that an edit starts in, by the timeline's rule."""
        track = self.track_job.track
        is_cut = track.kind == "video" and sample.start > sample.pts
        is_brief = (sample.end - sample.start) * 1000 <= MAX_CUT_PICTURE_MS * track.timescale
        return sample._replace(is_shown=False) if is_cut and is_brief else sample

    def _read(self, item: Item, offset: int, size: int) -> bytes:
        self._parent.note_progress()
        return os.pread(self._copy.file.fileno(), size, offset)


def _moved(sample: TimedSample, shift: int) -> TimedSample:
    start, end, pts = (tick + shift for tick in (sample.start, sample.end, sample.pts))
    return sample._replace(start=start, end=end, pts=pts, shown_until=sample.shown_until + shift)


def _output_of(source: SampleSource) -> tuple[Track, Iterator[Packet]]:
    track = source.track_job.track
    if track.is_media:
        render = (VideoRender if track.kind == "video" else AudioRender)(source, RenderPlan())
        return render.track, render.packets()
    shown = (s for s in source.samples() if s.is_shown and s.description == 1 and s.start >= 0)
    return track, (Packet(s.start, s.end - s.start, 0, True, source.data(s)) for s in shown)

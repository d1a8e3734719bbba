"""The verifier, and all that trusts what it accepts: the timeline, the writers, the fragmenter."""

import io
from dataclasses import replace
from functools import cache
from itertools import islice, pairwise

import orjson

from fragline.errors import Refusal
from fragline.mp4.codec_strings import codec_string
from fragline.mp4.silence import silent_frame
from fragline.mp4.verify import verify_fragment, verify_init
from fragline.mp4.write import fragment_header, init_segment
from fragline.timeline import Advance, Timeline
from ingest.live.rewriting import Placed
from stepruntime.convert import fragmenter
from store.files.wall_clock import WallClock
from store.media.samples import Segment, canonical_run
from tests.support.boxes import scan
from tests.system.fuzz.recordings import WORDS, fragmented, mutate, ordinary, spans_of

__all__ = ["WORDS", "check", "mutate", "seeds"]

_COLUMN = range(-(2**63), 2**63)
_NOW_MS = 1_800_000_000_000


def seeds():
    return fragmented() + ordinary()


def check(data):
    init_bytes, *bodies = _bodies_of(data)
    try:
        upload = _Upload(init_bytes)
        for body in bodies:
            upload.add(body)
        upload.seal()
    except Refusal as refusal:
        assert refusal.status in (413, 422)  # noqa: PT017
        assert refusal.message.isascii()  # noqa: PT017
        return refusal.code == "not_fragmented" and _check_fragmenter(init_bytes)
    return True


def _bodies_of(data):
    """Each `moof` begins a body, but for the next one after a `skip`."""
    cuts, is_joined = [0], False
    for kind, start, _, _ in spans_of(data):
        cuts += [start] if kind == b"moof" and not (is_joined and cuts[1:]) else []
        is_joined = kind == b"skip" or (is_joined and kind != b"moof")
    return [data[start:end] for start, end in pairwise([*cuts, len(data)])]


def _surely(function, *arguments):
    """For what has been accepted once, and must not be refused after all."""
    try:
        return function(*arguments)
    except Refusal as refusal:
        raise AssertionError(refusal.message) from refusal


def _scanned(body):
    found = scan(body)
    assert [(box.offset, box.end) for box in found] == [(s[1], s[3]) for s in spans_of(body)]
    step = len(body) % 61 + 17
    assert _surely(scan, *(body[at : at + step] for at in range(0, len(body), step))) == found
    return found


def _content(body, runs):
    """Each sample's track, timing and bytes."""
    return [
        (run.track_id, sample[2:], body[sample.offset : sample.offset + sample.size])
        for run in runs
        for sample in run.samples()
    ]


def _content_of_fragment(body, movie):
    groups = _surely(lambda: verify_fragment(scan(body), movie)).groups
    return _content(body, [run for group in groups for run in group.runs])


def _checked_init(init_bytes):
    init = verify_init(_scanned(init_bytes))
    _surely(_check_tracks, init.movie)
    return init


@cache
def _inits_of_seeds():
    """Many inputs differ from a seed only in their fragments."""
    return {each: _checked_init(each) for each in (_bodies_of(seed)[0] for seed in fragmented())}


class _Upload:
    def __init__(self, init_bytes):
        init = _inits_of_seeds().get(init_bytes) or _checked_init(init_bytes)
        self._movie, self._offset = init.movie, 0
        self._timeline, self._clock = Timeline.of(init.movie), WallClock()
        self._boundaries_ms = [0]
        self._take(init_bytes, [init.samples] if init.samples.runs else [])

    def add(self, body):
        fragment = verify_fragment(_scanned(body), self._movie)
        fragment.check_position(self._offset)
        before, offset = self._timeline.dump(), self._offset
        content = self._take(body, fragment.groups)
        if content:
            placed = _surely(Placed, range(len(body)), fragment, Timeline.load(before), offset)
            self._check_split(placed, body, content)

    def seal(self):
        if self._timeline.shows_anything:
            advance, before_ms = Advance(), self._timeline.watermark_ms
            self._timeline.seal(advance)
            self._check_advance(advance, before_ms)
            assert self._timeline.watermark_ms >= self._timeline.end_ms

    def _take(self, body, groups):
        runs = []
        for group in groups:
            advance, before_ms = Advance(), self._timeline.watermark_ms
            self._timeline.add(group, advance)
            self._clock.note_references(group.reference_times, self._timeline, _NOW_MS)
            self._check_advance(advance, before_ms)
            assert sorted(p.run_number for p in advance.placements) == [*range(len(group.runs))]
            runs += [_surely(self._stored_run, body, each) for each in advance.placements]
        assert Timeline.load(self._timeline.dump()) == self._timeline
        orjson.dumps(self._clock.columns(self._timeline.end_ms))
        self._offset += len(body)
        _check_places(body, runs)
        return [each for run in runs for each in self._check_rewrite(body, run)]

    def _check_advance(self, advance, before_ms):
        assert 0 <= before_ms <= self._timeline.watermark_ms
        self._boundaries_ms = self._boundaries_ms[-1:] + advance.boundaries_ms
        assert all(earlier < later for earlier, later in pairwise(self._boundaries_ms))
        assert all(0 <= span.start_ms <= span.end_ms for span in advance.late_spans)
        marks_ms = (self._timeline.watermark_ms, self._timeline.end_ms)
        rows = (*advance.placements, *advance.late_spans, advance.boundaries_ms, marks_ms)
        assert all((number or 0) in _COLUMN for row in rows for number in row)
        for track in self._timeline.tracks.values():  # by which its segments are looked up
            if track.is_media and track.segment_count:
                ticks = map(self._timeline.clock(track.id).last_tick_by, (0, marks_ms[1]))
                assert all(tick in _COLUMN for tick in ticks)

    def _stored_run(self, body, placement):
        shared = {name: getattr(placement, name, 0) for name in Segment._fields}
        segment = Segment(**shared | {"file_offset": self._offset})
        run = canonical_run(body[segment.box_offset :][: segment.box_size], segment, self._movie)
        found = (run.track_id, len(run), sum(run.sizes), sum(run.durations))
        assert found == (placement.track_id, *placement[-5:-3], placement.duration)
        return run

    def _check_rewrite(self, body, run):
        content = _content(body, [run])
        rewritten = fragment_header(0, [run]) + b"".join(data for *_, data in content)
        assert _content_of_fragment(rewritten, self._movie) == content
        return content

    def _check_split(self, placed, body, content):
        """A live stream that rolls to a new file in the middle of a fragment loses no sample."""
        keyframe_ms = placed.keyframe_from(self._timeline.end_ms // 2)
        if keyframe_ms is None or body.find(b"mdat") < body.find(b"moof"):
            return
        halves = [
            b"".join(body[p.start : p.stop] if isinstance(p, range) else p for p in plan)
            for plan in placed.split_at(keyframe_ms)
            if plan
        ]
        found = [each for half in halves for each in _content_of_fragment(half, self._movie)]
        assert sorted(found) == sorted(content)


def _check_places(body, runs):
    mdats = [(start, end) for kind, _, start, end in spans_of(body) if kind == b"mdat"]
    assert sum(sum(run.sizes) for run in runs) <= sum(end - start for start, end in mdats)
    assert sum(map(len, runs)) <= 2 * len(body), "samples must cost their sender bytes"
    for run in runs:
        for offset, size in zip(run.offsets, run.sizes, strict=True):
            assert 0 <= offset <= len(body)
            assert not size or any(start <= offset <= end - size for start, end in mdats)


def _check_tracks(movie):
    tracks = list(movie.tracks.values())
    again = verify_init(scan(init_segment(tracks, movie.timescale, keeps_defaults=True))).movie
    for track, copy in zip(tracks, again.tracks.values(), strict=True):
        assert replace(copy, entries=track.entries, edits=track.edits) == track
        assert [entry.codec for entry in copy.entries] == [entry.codec for entry in track.entries]
        entry = track.entries[0]
        assert min(track.display_size(entry.width, entry.height)) >= 0
        if track.is_media:
            assert not set(codec_string(entry)) & set('",<>&\n'), "it goes into playlists"
            silent_frame(entry)


def _check_fragmenter(data):
    """An ordinary file's fragments hold its samples, and not much more than the file does."""
    byte_count = 0
    try:
        for movie, init_bytes, pieces in fragmenter.fragmented(io.BytesIO(data), []):
            again = verify_init(scan(init_bytes)).movie
            assert set(again.tracks) == set(movie.tracks)
            for piece in islice(pieces, 20):
                (group,) = verify_fragment(scan(piece.data), again).groups
                samples = [each for *_, each in _content(piece.data, group.runs)]
                assert len(samples) == piece.sample_count
                assert all(each in data for each in samples[:100])
                byte_count += sum(map(len, samples))
                assert byte_count <= 4 * len(data) + (1 << 20)
    except Refusal:
        return False
    return byte_count > 0

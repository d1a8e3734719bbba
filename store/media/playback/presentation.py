"""Which of a file's tracks are played, each with a plan that is up to date."""

import asyncio
from dataclasses import replace

from cachetools import LRUCache

from fragline.bitstream.audio import AAC_RATES_BY_INDEX, aac_setup
from fragline.errors import Refusal
from fragline.mp4.codecs import SampleEntry
from fragline.mp4.movie import Movie, Track
from fragline.mp4.silence import silent_frame
from fragline.mp4.write import sound_entry
from store.database import present
from store.database.schema import FileRow
from store.files.model import timeline_of
from store.media.playback.apple import as_hvc1
from store.media.playback.plan import SegmentPlan
from store.media.playback.track import PlayedTrack
from store.media.reader import Media
from store.media.segments import read_outlines

LEAD_S = 10
# Players stay three target durations behind a live edge. A camera's keyframes are close, so it
# gets a short one; other files get room for x264's 250 frames.
CAMERA_TARGET_S = 6
TARGET_S = 10

_MOST_EDIT_S = 86_400
_MOST_REORDER_S = 2
_LEAST_PADDING_S = 10  # a browser bridges less, once it has fetched the last segment
_STREAMED_AUDIO = ("aac", "opus", "flac", "alac", "ac3", "eac3", "mp3")
_AAC_LC = 1
_CACHED_SEGMENTS = 1_000_000  # 17 bytes each

# By init and track. An init's key is never reused, and the runs after it never change.
# Each weighs at least a thousandth, which bounds their number too.
_plans = LRUCache[tuple[str, int], tuple[SegmentPlan, asyncio.Lock]](
    _CACHED_SEGMENTS, lambda kept: max(len(kept[0]), _CACHED_SEGMENTS // 1000)
)


class Presentation:
    def __init__(self, media: Media, file: FileRow, movie: Movie) -> None:
        self._media, self._file, self._movie = media, file, movie
        self._timeline = timeline_of(file)
        if self._timeline.zero is None:  # until it is fixed, written times could change
            raise Refusal("media_not_found", "No media has arrived yet on some track.")
        self.has_ended: bool = self._timeline.is_sealed or file.status == "failed"
        # It comes from the init alone, so a track that starts late cannot change it.
        hidden_s = max(
            (track.edits.media_time or 0) // track.timescale
            for track in movie.tracks.values()
            if track.is_media
        )
        self._lead_s = LEAD_S + min(hidden_s, _MOST_EDIT_S)

    async def tracks(self) -> list[PlayedTrack]:
        """Return the tracks, video first. Sound that would only hold a player up is left out."""
        states = self._timeline.tracks
        filled = [t for t in self._movie.tracks.values() if t.is_media and states[t.id].shown_ticks]
        played = [await self.track(t.id) for t in sorted(filled, key=lambda t: t.kind != "video")]
        played = [each for each in played if each.segment_count or not self.has_ended]
        if not played:
            raise Refusal("media_not_found", "The file has no keyframe to start playing from.")
        played = [each for each in played if not self._holds_up(each.track)] or played
        if not all(each.segment_count for each in played):  # players give up on an empty list
            raise Refusal("media_not_found", "The first segment is still arriving. Ask again.")
        return played

    async def track(self, track_id: int) -> PlayedTrack:
        track = self._movie.tracks.get(track_id)
        if track is None or not track.is_media:
            raise Refusal("track_not_found", "The file has no audio or video track with this id.")
        state = self._timeline.tracks[track_id]
        if not state.shown_ticks:
            raise Refusal("media_not_found", "No media has arrived on this track.")
        has_picture = track.kind == "audio" and self._movie.first("video") is not None
        if is_encoded := track.kind == "audio" and track.codec not in _STREAMED_AUDIO:
            track = replace(track, entries=(_as_aac(track.entries[0]),), stsd_version=0)
        silence = silent_frame(track.entries[0]) if has_picture else None
        plan = await self._plan(track, pads=silence is not None)
        lead_ticks = self._lead_s * track.timescale
        decoded_ticks = state.decode_end - (state.first_decode_time or 0)
        return PlayedTrack(
            self._media,
            self._file.id,
            self._movie,
            replace(track, entries=tuple(map(as_hvc1, track.entries))),
            plan,
            segment_count=len(plan),
            has_ended=plan.is_finished,
            lead_ticks=lead_ticks,
            shift=lead_ticks - self._timeline.clock(track_id).zero_tick,
            reorder_ticks=min(-state.least_composition_offset, _MOST_REORDER_S * track.timescale),
            silence=silence,
            frames_per_s=state.sample_count * track.timescale / max(1, decoded_ticks),
            is_encoded=is_encoded,
        )

    def _holds_up(self, track: Track) -> bool:
        is_stalled = self._timeline.tracks[track.id].is_stalled and not self.has_ended
        return track.kind == "audio" and is_stalled

    async def _plan(self, track: Track, pads: bool) -> SegmentPlan:
        """Return a track's plan. It is kept, so a live playlist's reload reads only new runs."""
        key, state = (present(self._file.init_key), track.id), self._timeline.tracks[track.id]
        if key not in _plans:
            _plans[key] = (self._new_plan(track), asyncio.Lock())
        plan, lock = _plans[key]
        async with lock:
            try:
                while plan.run_count < state.segment_count:
                    unread = (self._file.id, track.id, plan.run_count, state.segment_count)
                    for outline in await self._media.database.read(read_outlines, *unread):
                        plan.add(outline)
                if self.has_ended:
                    plan.finish(self._padded_end(track) if pads else None)
            finally:
                _plans[key] = (plan, lock)  # so that it is weighed anew
        return plan

    def _new_plan(self, track: Track) -> SegmentPlan:
        zero_tick = self._timeline.clock(track.id).zero_tick
        earliest_tick = zero_tick - (self._lead_s - _MOST_REORDER_S) * track.timescale
        target_s = CAMERA_TARGET_S if self._file.upload_method == "live" else TARGET_S
        shown, is_audio = self._timeline.tracks[track.id].shown_ticks, track.kind == "audio"
        return SegmentPlan(track.timescale, zero_tick, earliest_tick, shown, is_audio, target_s)

    def _padded_end(self, track: Track) -> int | None:
        timeline = self._timeline
        missing_ms = timeline.end_ms - timeline.track_end_ms(timeline.tracks[track.id])
        is_short = missing_ms >= _LEAST_PADDING_S * 1000
        return timeline.clock(track.id).last_tick_by(timeline.end_ms) if is_short else None


def _as_aac(entry: SampleEntry) -> SampleEntry:
    """Return the entry of the AAC that stands in for sound that no player streams, such as PCM."""
    rate = entry.sample_rate if entry.sample_rate in AAC_RATES_BY_INDEX[3:] else 48_000
    setup = aac_setup(_AAC_LC, AAC_RATES_BY_INDEX.index(rate), 1 if entry.channels == 1 else 2)
    return sound_entry(present(setup))

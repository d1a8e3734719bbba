"""HLS of a stream's camera by time of day, across its files."""

from functools import partial
from urllib.parse import urlencode

from aiohttp import web
from pydantic import Field

from api.http.inputs import Query
from api.http.media_urls import MOST_PLAYED_HOURS, Played
from api.http.request import AuthenticatedRequest
from api.http.routing import Access, Routes
from api.routes.media import playback
from api.routes.media.media import file_with_any_media
from api.routes.media.playback import HLS_TYPE, SEGMENT_TYPES
from api.routes.upload.new_files import stream_in_path
from fragline.errors import Refusal
from fragline.spans import Span, overlap
from store.clock.times import iso_time_of_day
from store.database.schema import FileRow
from store.files.wall_clock import WallClock
from store.fleet import playlists
from store.fleet.playlists import Stretch
from store.media.playback.presentation import Presentation
from store.media.playback.track import PlayedTrack

routes = Routes()
_get = partial(routes.on, "GET", access=Access.MEDIA_TOKEN, needs="search")

_HLS = "/streams/{stream}/hls"


class _Segment(Played):
    zero_ms: int = Field(default=0, ge=-(1 << 36), le=1 << 36)


@_get(f"{_HLS}/master.m3u8", gives={HLS_TYPE: str})
async def get_stream_master_playlist(
    call: AuthenticatedRequest, query: Query[Played]
) -> web.StreamResponse:
    """Plays what the server has of a camera in a span of at most 6 hours."""
    stretches, carried = await _stretches(call, query.read())
    return await playback.lines_reply(call, playlists.master_playlist(stretches, carried), HLS_TYPE)


@_get(f"{_HLS}/{{track}}.m3u8", gives={HLS_TYPE: str})
async def get_stream_media_playlist(
    call: AuthenticatedRequest, query: Query[Played]
) -> web.StreamResponse:
    """Track 0 is the picture, and 1 the sound."""
    number = call.number("track", Refusal("track_not_found"))
    stretches, carried = await _stretches(call, query.read())
    if number > playlists.has_sound(stretches):
        raise Refusal("track_not_found", "Read the master playlist for the tracks of this span.")
    return await playback.lines_reply(
        call, playlists.media_playlist(stretches, number, carried), HLS_TYPE
    )


@_get(f"{_HLS}/{{file_id}}/{{track}}/init.mp4", gives=SEGMENT_TYPES)
async def get_stream_init_segment(
    call: AuthenticatedRequest, query: Query[Played]
) -> web.StreamResponse:
    return await playback.init_reply(call, (await _track(call, query.read()))[1])


@_get(f"{_HLS}/{{file_id}}/{{track}}/{{time}}.m4s", gives=SEGMENT_TYPES)
async def get_stream_media_segment(
    call: AuthenticatedRequest, query: Query[_Segment]
) -> web.StreamResponse:
    asked, time = query.read(), call.number("time", Refusal("media_not_found"))
    file, played = await _track(call, asked)
    if (segment := played.plan.span_from(time - played.shift)) is None:
        raise Refusal("media_not_found", "No segment starts at this time. Read the playlist.")
    clock = WallClock.load(file.clock)
    start_ms, end_ms = (clock.recorded_ms(played.ms_of(t)) for t in (time, time + segment.duration))
    # Sound goes with the picture's first and last segment, which reach past the span.
    slack_ms = played.plan.target_s * 1000 * (played.track.kind == "audio")
    _check_within((start_ms - slack_ms, end_ms + slack_ms), asked)
    await call.record_fetch(file, "playback")
    moved = played.moved_to(asked.zero_ms)
    return await playback.segment_reply(call, file, moved, time + moved.shift - played.shift)


async def _stretches(call: AuthenticatedRequest, asked: Played) -> tuple[list[Stretch], str]:
    """Return what is played, and the query that each URL in a playlist repeats."""
    wanted = (stream_in_path(call), asked.camera, span := asked.span(MOST_PLAYED_HOURS))
    pieces = await call.database.read(playlists.pieces_to_play, call.org_id, *wanted)
    query = {
        "camera": asked.camera,
        "from": iso_time_of_day(span[0]),
        "to": iso_time_of_day(span[1]),
    }
    carried = urlencode({name: value for name, value in query.items() if value})
    carried += playback.token_query(call).replace("?", "&")
    return await playlists.stretches_of(call.services.store.media, pieces), carried


async def _track(call: AuthenticatedRequest, asked: Played) -> tuple[FileRow, PlayedTrack]:
    file, media = await file_with_any_media(call), call.services.store.media
    is_its_own = file.stream == stream_in_path(call) and asked.camera in (None, file.camera)
    if not is_its_own or file.recorded_at_ms is None:
        raise Refusal("file_not_found")
    presentation = Presentation(media, file, await media.movie(file))
    return file, await presentation.track(call.number("track", Refusal("track_not_found")))


def _check_within(recorded: Span, asked: Played) -> None:
    if not overlap(recorded, (asked.from_ms, asked.to_ms)):
        raise Refusal("media_not_found", "This is no part of the span.")

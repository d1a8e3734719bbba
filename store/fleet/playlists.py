"""HLS of one camera by time of day: its files' own segments, one file after another.

What was not recorded is skipped, and each segment's `PROGRAM-DATE-TIME` follows from the last.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.spans import Span, overlap
from store.clock.times import iso_time_of_day
from store.database import Reader
from store.database.schema import FileRow
from store.files.model import load_files
from store.fleet import footage
from store.fleet.coverage import in_order
from store.fleet.tiling import Piece, tiled
from store.media.playback.apple import CODEC_SPELLINGS
from store.media.playback.hls import HEAD
from store.media.playback.presentation import LEAD_S, Presentation
from store.media.playback.track import PlayedTrack
from store.media.reader import Media


class Stretch(NamedTuple):
    """A span of one file that is played. It begins and ends with a segment of its first track."""

    piece: Piece
    tracks: list[PlayedTrack]  # its first, and the sound beside that
    zero_ms: int  # the time that is written for its file's zero, so that times go on over a seam


def pieces_to_play(
    reader: Reader, org_id: str, stream: str, camera: str | None, span: Span
) -> list[tuple[Piece, FileRow]]:
    """With no camera named, it is the front one, or else the first that has any of the span."""
    footage.check_stream_exists(reader, org_id, stream)
    footage.check_cameras(reader, org_id, stream, [camera] if camera else [])
    filmed = [
        each for each in footage.filmed_within(reader, org_id, stream, span) if each.length_ms
    ]
    names = {each.camera for each in filmed}
    camera = camera if camera or None in names else next(iter(in_order(names)), None)
    pieces = tiled((p for each in filmed if each.camera == camera for p in each.pieces()), span)
    files = load_files(reader, {piece.file_id for piece in pieces})
    return [(piece, files[piece.file_id]) for piece in pieces]


async def stretches_of(media: Media, pieces: Sequence[tuple[Piece, FileRow]]) -> list[Stretch]:
    stretches, position_ms = list[Stretch](), LEAD_S * 1000
    for piece, file in pieces:
        try:
            first, *others = await Presentation(media, file, await media.movie(file)).tracks()
        except Refusal:  # it has nothing to play yet
            continue
        own = [span for _, span, _ in _segments(first) if overlap(span, piece.media_span)]
        # Of an overlap with the file before, at most half a segment shows twice.
        if stretches and own and sum(own[0]) < 2 * piece.start_ms:
            del own[0]
        if own:
            start_ms, end_ms = own[0][0], own[-1][1]
            from_ms = piece.from_ms + start_ms - piece.start_ms
            played = Piece(from_ms, from_ms + end_ms - start_ms, file.id, start_ms)
            stretches.append(Stretch(played, [first, *others[:1]], position_ms - start_ms))
            position_ms += end_ms - start_ms
    if not stretches:
        raise Refusal("media_not_found", "The server has no footage of this camera in the span.")
    return stretches


def _segments(played: PlayedTrack) -> Iterator[tuple[int, Span, bool]]:
    """Yield each segment's name, its span in the file, and whether it is empty."""
    for time, duration, is_empty in played.segments():
        start_ms, end_ms = (played.ms_of(each) for each in (time, time + duration))
        yield time, (start_ms, end_ms), is_empty


def has_sound(stretches: Sequence[Stretch]) -> bool:
    """Return whether every file has some. Players stall where a track is missing."""
    return all(len(each.tracks) > 1 for each in stretches)


def master_playlist(stretches: Sequence[Stretch], query: str) -> Iterator[str]:
    count = 1 + has_sound(stretches)
    tracks = [track for each in stretches for track in each.tracks[:count]]
    codecs = ",".join(dict.fromkeys(CODEC_SPELLINGS.get(c, c) for t in tracks for c in t.codecs))
    bandwidth = max(sum(track.bits_per_s for track in each.tracks[:count]) for each in stretches)
    yield from HEAD
    if count > 1:
        named = 'TYPE=AUDIO,GROUP-ID="sound",NAME="Sound",DEFAULT=YES,AUTOSELECT=YES'
        yield f'#EXT-X-MEDIA:{named},URI="1.m3u8?{query}"'
    yield f'#EXT-X-STREAM-INF:BANDWIDTH={bandwidth},CODECS="{codecs}"' + ',AUDIO="sound"' * (
        count > 1
    )
    yield f"0.m3u8?{query}"


def media_playlist(stretches: Sequence[Stretch], number: int, query: str) -> Iterator[str]:
    """Yield the playlist of the first tracks, or with `number` 1, of the sound beside them."""
    yield from HEAD
    yield f"#EXT-X-TARGETDURATION:{max(each.tracks[number].plan.target_s for each in stretches)}"
    yield "#EXT-X-PLAYLIST-TYPE:VOD"
    for stretch in stretches:
        piece, played = stretch.piece, stretch.tracks[number]
        folder = f"{piece.file_id}/{played.track.id}"
        every = list(_segments(played))
        own = [each for each in every if sum(each[1]) // 2 in range(*piece.media_span)]
        own = own or [min(every, key=lambda each: abs(each[1][0] - piece.start_ms))]
        if stretch is not stretches[0]:
            yield "#EXT-X-DISCONTINUITY"
        yield f'#EXT-X-MAP:URI="{folder}/init.mp4?{query}"'
        began_ms = piece.from_ms + own[0][1][0] - piece.start_ms
        yield f"#EXT-X-PROGRAM-DATE-TIME:{iso_time_of_day(began_ms)}"
        for time, (start_ms, end_ms), is_empty in own:
            if is_empty:
                yield "#EXT-X-GAP"
            yield f"#EXTINF:{(end_ms - start_ms) / 1000:.3f},"
            yield f"{folder}/{time}.m4s?{query}&zero_ms={stretch.zero_ms}"
    yield "#EXT-X-ENDLIST"

"""HLS playlists (RFC 8216), line by line. `query` ends every URL, and is already quoted."""

from collections.abc import Iterator, Sequence

from store.media.playback.apple import CODEC_SPELLINGS, hdr_range
from store.media.playback.track import PlayedTrack

HEAD = ("#EXTM3U", "#EXT-X-VERSION:7")


def master_playlist(tracks: Sequence[PlayedTrack], query: str) -> Iterator[str]:
    """Yield a variant for each audio codec, so a player that lacks one still has the others."""
    yield from HEAD
    video = tracks[0] if tracks[0].track.kind == "video" else None
    groups: dict[str, list[PlayedTrack]] = {}
    for each in tracks:
        if each is not video:
            groups.setdefault(each.codecs[0], []).append(each)
    for group in groups.values() or [[]]:
        main = video or group[0]
        members = [video, *group] if video else group
        codecs = dict.fromkeys(CODEC_SPELLINGS.get(c, c) for each in members for c in each.codecs)
        sound_bits_per_s = max((each.bits_per_s for each in group), default=0)
        bandwidth = sound_bits_per_s + (video.bits_per_s if video else 0)
        attributes = f'BANDWIDTH={bandwidth},CODECS="{",".join(codecs)}"'
        if video:
            entry = video.track.entries[0]
            width, height = video.track.display_size(entry.width, entry.height)
            attributes += f",RESOLUTION={width}x{height}"
            if video_range := hdr_range(entry):
                attributes += f",FRAME-RATE={video.frames_per_s:.3f},VIDEO-RANGE={video_range}"
        if len(members) > 1:
            group_id = f"audio-{group[0].track.id}"
            for each in group:
                uri = None if each is main else f"{each.track.id}.m3u8{query}"
                yield _rendition(each, group_id, uri, is_default=each is group[0])
            attributes += f',AUDIO="{group_id}"'
        yield f"#EXT-X-STREAM-INF:{attributes}"
        yield f"{main.track.id}.m3u8{query}"


def _rendition(audio: PlayedTrack, group_id: str, uri: str | None, is_default: bool) -> str:
    attributes = ["TYPE=AUDIO", f'GROUP-ID="{group_id}"', f'NAME="Track {audio.track.id}"']
    if audio.language:
        attributes.append(f'LANGUAGE="{audio.language}"')
    if is_default:
        attributes.append("DEFAULT=YES,AUTOSELECT=YES")
    if channels := audio.track.entries[0].channels:
        attributes.append(f'CHANNELS="{channels}"')
    if uri:
        attributes.append(f'URI="{uri}"')
    return "#EXT-X-MEDIA:" + ",".join(attributes)


def media_playlist(played: PlayedTrack, query: str) -> Iterator[str]:
    """Yield an EVENT playlist, even once it has ended, as a player may have been following it."""
    folder, timescale = f"../segments/{played.track.id}", played.track.timescale
    yield from HEAD
    yield f"#EXT-X-TARGETDURATION:{played.plan.target_s}"
    yield "#EXT-X-MEDIA-SEQUENCE:0"
    yield "#EXT-X-PLAYLIST-TYPE:EVENT"
    yield f'#EXT-X-MAP:URI="{folder}/init.mp4{query}"'
    for time, duration, is_empty in played.segments():
        if is_empty:
            yield "#EXT-X-GAP"
        yield f"#EXTINF:{duration / timescale:.6f},"
        yield f"{folder}/{time}.m4s{query}"
    if played.has_ended:
        yield "#EXT-X-ENDLIST"

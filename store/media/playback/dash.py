"""A DASH manifest (ISO/IEC 23009-1), line by line. `query` ends every URL."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from store.clock.times import iso_time_of_day
from store.media.playback.track import PlayedTrack

_CHANNELS_SCHEME = "urn:mpeg:dash:23003:3:audio_channel_configuration:2011"


class LiveTimes(NamedTuple):
    """Steady times. The manifest sets the player's clock, so a step of ours moves no segment."""

    started_at_ms: int
    now_ms: int


def manifest(tracks: Sequence[PlayedTrack], query: str, live: LiveTimes | None) -> Iterator[str]:
    early_s = _early_s(tracks[0])
    if live:
        timing = {
            "type": "dynamic",
            "availabilityStartTime": iso_time_of_day(live.started_at_ms),
            "publishTime": iso_time_of_day(live.now_ms),
            "minimumUpdatePeriod": "PT2S",
            "suggestedPresentationDelay": f"PT{tracks[0].plan.target_s}S",
        }
    else:
        length_s = early_s + max(each.end_s for each in tracks)
        timing = {"type": "static", "mediaPresentationDuration": f"PT{float(length_s):.3f}S"}
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield _tag(
        "MPD",
        xmlns="urn:mpeg:dash:schema:mpd:2011",
        profiles="urn:mpeg:dash:profile:isoff-live:2011",
        minBufferTime="PT2S",
        **timing,
    )
    yield _tag("Period", id=0, start="PT0S")
    for each in tracks:
        yield from _adaptation_set(each, query, early_s, is_live=live is not None)
    yield "</Period>"
    if live:
        now = iso_time_of_day(live.now_ms)
        yield _tag("UTCTiming", "/>", schemeIdUri="urn:mpeg:dash:utc:direct:2014", value=now)
    yield "</MPD>"


def _early_s(first: PlayedTrack) -> Fraction:
    # A browser drops a keyframe from before the period, and all that depends on it.
    time, _, _ = next(first.segments(), (first.lead_ticks, 0, False))
    time -= first.plan.preroll_ticks
    is_early = first.track.kind == "video" and time < first.lead_ticks
    return Fraction(first.lead_ticks - time if is_early else 0, first.track.timescale)


def _adaptation_set(
    played: PlayedTrack, query: str, early_s: Fraction, is_live: bool
) -> Iterator[str]:
    track, entry = played.track, played.track.entries[0]
    kind, folder = track.kind, f"../segments/{track.id}"
    yield _tag(
        "AdaptationSet", id=track.id, contentType=kind, mimeType=f"{kind}/mp4", lang=played.language
    )
    yield _tag(
        "Representation",
        id=track.id,
        codecs=played.codecs[0],
        bandwidth=played.bits_per_s,
        width=entry.width or None,
        height=entry.height or None,
        audioSamplingRate=entry.sample_rate or None,
    )
    if entry.channels:
        channels = {"schemeIdUri": _CHANNELS_SCHEME, "value": str(entry.channels)}
        yield _tag("AudioChannelConfiguration", "/>", **channels)
    yield _tag(
        "SegmentTemplate",
        timescale=track.timescale,
        presentationTimeOffset=played.lead_ticks - round(early_s * track.timescale),
        # An upload can outrun the clock, and whatever is listed is there.
        availabilityTimeOffset="INF" if is_live else None,
        initialization=f"{folder}/init.mp4{query}",
        media=f"{folder}/$Time$.m4s{query}",
    )
    yield "<SegmentTimeline>"
    yield from _timeline(played)
    yield "</SegmentTimeline></SegmentTemplate></Representation></AdaptationSet>"


def _timeline(played: PlayedTrack) -> Iterator[str]:
    # Segments of one length that follow each other share an element.
    start = length = count = 0
    for time, duration in _without_gaps(played):
        if count and (time, duration) != (start + count * length, length):
            yield _segments(start, length, count)
            count = 0
        if not count:
            start, length = time, duration
        count += 1
    if count:
        yield _segments(start, length, count)


def _without_gaps(played: PlayedTrack) -> Iterator[tuple[int, int]]:
    # A gap counts to the segment before it, since dash.js stops at a jump in the timeline.
    start, length = None, 0
    for time, duration, is_empty in played.segments():
        if not is_empty:
            if start is not None:
                yield start, length
            start, length = time, 0
        length += duration
    if start is not None:
        yield start, length


def _segments(time: int, duration: int, count: int) -> str:
    return _tag("S", "/>", t=time, d=duration, r=count - 1 or None)


def _tag(name: str, end: str = ">", /, **attributes: str | int | None) -> str:
    given = (f" {key}={quoteattr(str(v))}" for key, v in attributes.items() if v is not None)
    return f"<{name}{''.join(given)}{end}"

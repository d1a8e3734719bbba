"""A first reading of the whole file: which tracks to keep, how, and where each starts."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, NamedTuple

import av
from av.stream import Disposition, Stream

from fragline.containers import MAX_PIXELS
from fragline.mp4.cameras import MAX_CAMERAS
from fragline.mp4.movie import MAX_TRACKS
from stepruntime.convert.remux.clock import Clock, PacketPlace
from stepruntime.convert.remux.demux import (
    AdtsSetup,
    Input,
    Packet,
    adts_setup,
    codec_name,
    open_input,
    stamp_of,
)
from stepruntime.errors import StepError

Notice = tuple[str, str, int]  # a warning's code, message and count

_COPIED_VIDEO = ("h264", "hevc", "av1", "vp9", "mpeg1video", "mpeg2video", "mpeg4", "mjpeg")
_COPIED_AUDIO = ("aac", "opus", "flac", "alac", "ac3", "eac3", "mp3")
_NEVER_ZEROS = {*_COPIED_VIDEO, *_COPIED_AUDIO} - {"opus"}
# FFmpeg's muxer holds all other packets in memory for as long as a VP9 track has none.
_MAX_HELD_BYTES = 32 << 20
_HELD_PACKET_BYTES = 512
_DECLARE_DURATION = ("matroska", "mov", "flv", "mxf", "flac")


@dataclass
class SurveyedTrack:
    index: int
    kind: str
    codec: str
    is_media: bool
    can_copy: bool
    packet_count: int = 0
    first_kept: int | None = None  # the number of the first keyframe
    last_kept: int = -1  # packets after it are cut short, or hidden by an edit list
    is_cut: bool = False
    first_frame: av.VideoFrame | av.AudioFrame | None = None
    era: int = 0  # of the first frame
    start_s: float = math.inf  # of the first frame; what comes before stays hidden
    lowest_s: float = math.inf
    is_reordered: bool = False
    reorder_depth: int = 0
    lacks_pts: bool = False

    def __str__(self) -> str:
        return f"Track {self.index} ({self.kind}, {self.codec})"

    @property
    def kept_numbers(self) -> range:
        return range(self.first_kept or 0, self.last_kept + 1)

    @property
    def is_shuffled(self) -> bool:
        """Return whether only a decoder can tell in which order the pictures are shown."""
        return self.is_reordered and self.lacks_pts


class RemuxPlan(NamedTuple):
    tracks: list[SurveyedTrack]
    timed: set[int]  # the tracks that the clock saw, and must see again to find the same eras
    shifts_s: list[float]  # from each era's clock to the output's
    notices: list[Notice]


class _Watcher:
    def __init__(self, stream: Stream) -> None:
        codec = codec_name(stream)
        is_cover = bool(stream.disposition & Disposition.attached_pic)
        kind = "cover art" if is_cover else stream.type
        can_copy = codec in _COPIED_VIDEO + _COPIED_AUDIO
        self.track = SurveyedTrack(stream.index, kind, codec, kind in ("video", "audio"), can_copy)
        self.held_bytes = 0
        self._stream = stream
        self._setup: AdtsSetup | None = None
        self._skips_ahead = False

    def see(self, packet: Packet, place: PacketPlace) -> None:
        track = self.track
        if packet.has_sidedata("encryption_info") or "enc_key_id" in self._stream.metadata:
            raise StepError("encrypted_media", f"{track} is encrypted; send media without DRM.")
        if track.first_kept is None and (packet.is_keyframe or track.kind == "audio"):
            track.first_kept, track.first_frame = track.packet_count, None
            track.lowest_s, track.lacks_pts = math.inf, False
            if self._stream.codec_context:
                self._stream.codec_context.flush_buffers()
        track.is_cut = _is_broken(packet, track.codec)
        if packet.is_discard:
            self._skips_ahead |= packet.is_keyframe and track.last_kept >= 0
        elif not track.is_cut:
            track.last_kept = track.packet_count
            track.can_copy &= not self._skips_ahead  # an edit list that cuts out a middle part
        track.packet_count += 1
        track.lacks_pts |= packet.pts is None
        if track.kind == "video" and packet.pts is not None and packet.dts is not None:
            track.is_reordered |= packet.pts != packet.dts
        if track.can_copy and (setup := adts_setup(packet)):
            track.can_copy = setup == (self._setup or setup)  # MP4 states it once for a track
            self._setup = setup
        if track.first_frame is None:
            if packet.is_keyframe or track.first_kept is None:
                track.era = place.era
            track.lowest_s = min(track.lowest_s, place.time_s)
            packet.pts = round(place.time_s / packet.time_base)
            self.decode(packet)

    def decode(self, packet: "Packet | None") -> None:
        """Decode the first frame, which proves that the track decodes and shows what is hidden."""
        track, stream = self.track, self._stream
        assert isinstance(stream, av.VideoStream | av.AudioStream)
        with suppress(av.FFmpegError):
            for frame in stream.decode(packet)[:1]:
                track.first_frame = frame
                if isinstance(stream, av.VideoStream):
                    track.is_reordered |= stream.codec_context.has_b_frames
                track.start_s = track.lowest_s
                if frame.pts is not None and stream.time_base and not track.is_shuffled:
                    track.start_s = float(frame.pts * stream.time_base)


def _is_broken(packet: Packet, codec: str) -> bool:
    """Read in part, or from the zeros that a power failure leaves. Any part of PCM is whole."""
    if codec in _NEVER_ZEROS and not any(memoryview(packet)[:32]):
        return True
    return packet.is_corrupt and not codec.startswith("pcm_")


def survey(file: IO[bytes], note_progress: Callable[[], None]) -> RemuxPlan:
    clock, end_s, end_offset = Clock(), 0.0, 0
    with open_input(file) as source:
        watchers = [_Watcher(stream) for stream in source.container.streams]
        vp9_watchers = [watcher for watcher in watchers if watcher.track.codec == "vp9"]
        for packet in source.packets(note_progress):
            watcher, stamp = watchers[packet.stream_index], stamp_of(packet)
            end_s = max(end_s, (stamp.pts_s or 0) + (stamp.duration_s or 0))
            end_offset = max(end_offset, (packet.pos or 0) + packet.size)
            if watcher.track.is_media:
                watcher.see(packet, clock.place(packet.stream_index, stamp))
                for other in vp9_watchers:
                    other.held_bytes += packet.size + _HELD_PACKET_BYTES
                    watcher.held_bytes = 0
                    other.track.can_copy &= other.held_bytes <= _MAX_HELD_BYTES
        for watcher in watchers:
            if watcher.track.packet_count and watcher.track.first_frame is None:
                watcher.decode(None)
        tracks = [watcher.track for watcher in watchers]
        is_cut = any(t.is_cut for t in tracks) or _is_cut(file, source, end_s, end_offset)
    kept, notices = _choose(tracks)
    shifts_s = clock.shifts_s()
    zero_s = min(track.start_s + shifts_s[track.era] for track in kept)
    shifts_s = [shift_s - zero_s for shift_s in shifts_s]
    for track in kept:
        track.start_s = max(0.0, track.start_s + shifts_s[track.era])
        track.lowest_s += shifts_s[track.era]
        track.can_copy &= track.first_kept is not None and not track.is_shuffled
        if track.is_reordered:
            track.reorder_depth = clock.reorder_depth(track.index)
    if reset_count := len(shifts_s) - 1:
        message = "The recording's clock jumps; what follows continues from the previous end."
        notices.append(("discontinuity", message, reset_count))
    if is_cut:
        notices.append(("tail_dropped", "The file is cut short; all that is whole is kept.", 1))
    return RemuxPlan(kept, {track.index for track in tracks if track.is_media}, shifts_s, notices)


def _choose(tracks: list[SurveyedTrack]) -> tuple[list[SurveyedTrack], list[Notice]]:
    filled = [track for track in tracks if track.last_kept >= 0]
    videos = [track for track in filled if track.kind == "video"]
    if not filled:
        raise StepError("no_media", "The file has no audio or video samples.")
    # A cover picture is no camera.
    videos = [t for t in videos if t.packet_count > 1 and t.first_frame] or videos[:1]
    audios = [track for track in filled if track.kind == "audio" and track.first_frame]
    kept = videos[:MAX_CAMERAS] + audios[: MAX_TRACKS - bool(videos)]
    if not kept or kept[0].first_frame is None:
        cause = f", or has over {MAX_PIXELS} pixels a picture" if videos else ""
        raise StepError("unsupported_codec", f"{(videos or filled)[0]} cannot be decoded{cause}.")
    notices = [
        ("track_dropped", f"{track} is left out: {_why_left_out(track)}.", 1)
        for track in tracks
        if track not in kept
    ]
    return kept, notices


def _why_left_out(track: SurveyedTrack) -> str:
    if not track.is_media:
        return "only audio and video are kept"
    if track.last_kept < 0:
        return "it has no samples"
    if track.kind == "video" and track.first_frame:
        is_cover = track.packet_count == 1
        return "it is a cover picture" if is_cover else f"{MAX_CAMERAS} cameras are the most"
    return f"a file has at most {MAX_TRACKS}" if track.first_frame else "it cannot be decoded"


def _is_cut(file: IO[bytes], source: Input, end_s: float, end_offset: int) -> bool:
    # Most demuxers end quietly wherever the file does, so look for what it promised.
    container, size = source.container, source.byte_size
    name = container.format.name.split(",")[0]
    if source.ended_in_error:
        return True
    if name in ("avi", "wav"):
        file.seek(0)
        head = file.read(8)
        return head[:4] == b"RIFF" and size < int.from_bytes(head[4:], "little") < 0x7FFF0000
    if name == "mpegts":
        return all(size % packet_bytes for packet_bytes in (188, 192, 204))
    if name == "matroska" and container.duration is None:
        return size - end_offset > 64  # a live recording ends with its last block
    return name in _DECLARE_DURATION and (container.duration or 0) / av.time_base > end_s + 0.5

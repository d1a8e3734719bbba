"""Decodes the wanted pictures of a stretch, and as few others as they allow."""

import io
from collections.abc import Collection, Iterator
from dataclasses import replace

import av
from av.video.codeccontext import VideoCodecContext

from fragline.mp4.movie import Edits, Track
from fragline.mp4.write import init_segment
from stepruntime.errors import StepError
from stepruntime.video.source import Picture, Source

_MAX_REORDER_DEPTH = 16
_MAX_PIXELS = 8192 * 8192


class Decoder:
    def __init__(self, track: Track, source: Source) -> None:
        self._track = track
        self._source = source
        self._description = 0
        self._context: VideoCodecContext | None = None
        self._may_skip = False

    def decode(
        self, feed: list[Picture], wanted: Collection[int]
    ) -> Iterator[tuple[Picture, av.VideoFrame]]:
        """In presentation order. A picture that is too damaged just does not come."""
        context = self._context_for(feed[0].description)
        context.flush_buffers()
        by_number = {picture.number: picture for picture in feed if picture.number in wanted}
        needed = feed[: max(by_number) - feed[0].number + 1]
        context.reorder_depth = max(context.reorder_depth, _reorder_depth(needed))
        for picture in [*needed, None]:
            packet = None
            if picture is not None:
                if picture.size == 0:
                    continue  # an empty packet would mean the end of the stream
                packet = av.Packet(
                    self._source.read(picture.blob_key, picture.offset, picture.size)
                )
                packet.pts, packet.is_keyframe = picture.number, picture.is_keyframe
                is_spare = self._may_skip and picture.number not in wanted
                context.skip_frame = "NONREF" if is_spare else "DEFAULT"
            try:
                frames = context.decode(packet)
            except av.FFmpegError:
                continue
            for frame in frames:
                if frame.pts in by_number:
                    yield by_number.pop(frame.pts), frame

    def _context_for(self, description: int) -> VideoCodecContext:
        if self._context is None or description != self._description:
            entry = self._track.entries[description - 1]
            self._context = _open(replace(self._track, entries=(entry,), edits=Edits()))
            self._description = description
            self._may_skip = entry.codec == "h264" or (
                entry.codec == "hevc" and _has_one_temporal_layer(self._context.extradata or b"")
            )
        return self._context


def _open(track: Track) -> VideoCodecContext:
    """FFmpeg reads the codec's setup from an init of our making, so it can open nothing else."""
    try:
        with av.open(io.BytesIO(init_segment([track])), "r", format="mp4") as container:
            parsed = container.streams.video[0].codec_context
            context = av.CodecContext.create(parsed.codec, "r")
            assert isinstance(context, VideoCodecContext)
            context.extradata, context.codec_tag = parsed.extradata, parsed.codec_tag
            context.width, context.height = parsed.width, parsed.height
        # Windows already run side by side, and threads would only add to the cost.
        context.thread_count = 1
        context.options = {"max_pixels": str(_MAX_PIXELS)}
        context.open()
    except (av.FFmpegError, AttributeError, IndexError) as error:
        message = f"The {track.codec} video's setup cannot be read by the decoder."
        raise StepError("decode_failed", message) from error
    return context


def _has_one_temporal_layer(hvcc: bytes) -> bool:
    """With more, a picture that its own layer does not refer to may serve a higher one."""
    return len(hvcc) > 21 and hvcc[21] >> 3 & 7 == 1


def _reorder_depth(pictures: list[Picture]) -> int:
    """Told nothing, the H.264 decoder finds this out by dropping a picture."""
    by_time = sorted(range(len(pictures)), key=lambda position: pictures[position].pts)
    depth = max(decoded - shown for shown, decoded in enumerate(by_time))
    return min(depth, _MAX_REORDER_DEPTH)

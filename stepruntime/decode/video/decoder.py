"""Decodes the wanted pictures of a unit, and as few others as they allow."""

from collections.abc import Collection, Iterator

import av
from av.video.codeccontext import VideoCodecContext

from fragline.bitstream import h264
from fragline.mp4.codecs import visual_boxes
from stepruntime.decode.decoders import open_decoder
from stepruntime.decode.source import CodedPicture, SampleSource
from stepruntime.decode.video.decode_units import DecodeUnit

_MAX_REORDER_DEPTH = 16


class Decoder:
    def __init__(self, source: SampleSource) -> None:
        self._track = source.track_job.track
        self._source = source
        self._description = 0
        self._context: VideoCodecContext | None = None
        self._may_skip = False

    def decode(
        self, unit: DecodeUnit, wanted: Collection[int]
    ) -> Iterator[tuple[CodedPicture, av.VideoFrame]]:
        """Yield the wanted pictures in presentation order, but for those too damaged to decode."""
        feed = unit.feed
        context = self._context_for(feed[0].description)
        context.flush_buffers()
        by_number = {picture.number: picture for picture in feed if picture.number in wanted}
        needed = feed[: max(by_number) - feed[0].number + 1]
        if unit.preceding and self._is_refreshed_gradually(feed[0]):
            needed = unit.preceding + needed
        context.reorder_depth = max(context.reorder_depth, _reorder_depth(needed))
        for picture in [*needed, None]:
            packet = None
            if picture is not None:
                if picture.size == 0:
                    continue  # an empty packet would mean the end of the stream
                packet = av.Packet(self._source.data(picture))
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

    def _is_refreshed_gradually(self, keyframe: CodedPicture) -> bool:
        # Low-latency encoders mark where a refresh begins. The picture is whole a GOP later.
        entry = self._track.entries[keyframe.description - 1]
        if entry.codec != "h264":
            return False
        length_bytes = h264.Parameters.read(visual_boxes(entry).get("avcC", b"")).length_bytes
        return h264.is_predicted(h264.units_of(self._source.data(keyframe), length_bytes))

    def _context_for(self, description: int) -> VideoCodecContext:
        if self._context is None or description != self._description:
            entry = self._track.entries[description - 1]
            context = open_decoder(self._track, description)
            assert isinstance(context, VideoCodecContext)
            self._context, self._description = context, description
            self._may_skip = entry.codec == "h264" or (
                entry.codec == "hevc" and _has_one_temporal_layer(self._context.extradata or b"")
            )
        return self._context


def _has_one_temporal_layer(hvcc: bytes) -> bool:
    # With more, a picture that its own layer does not refer to may serve a higher one.
    return len(hvcc) > 21 and hvcc[21] >> 3 & 7 == 1


def _reorder_depth(pictures: list[CodedPicture]) -> int:
    # Told nothing, the H.264 decoder finds this out by dropping a picture.
    by_time = sorted(range(len(pictures)), key=lambda position: pictures[position].pts)
    depth = max(decoded - shown for shown, decoded in enumerate(by_time))
    return min(depth, _MAX_REORDER_DEPTH)

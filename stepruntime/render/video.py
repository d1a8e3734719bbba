"""The render's pictures: each GOP is copied if it can be, and otherwise encoded anew."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, pairwise
from statistics import median_low
from typing import Any, NamedTuple

import av
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from fragline.bitstream import h264
from fragline.bitstream.h264_headers import read_sps
from fragline.mp4.codecs import SampleEntry, visual_boxes
from fragline.mp4.movie import Edits
from fragline.mp4.write import with_visual_boxes
from stepruntime.decode.source import CodedPicture, SampleSource
from stepruntime.decode.video.decode_units import DecodeUnit, decode_units
from stepruntime.decode.video.decoder import Decoder
from stepruntime.errors import StepError
from stepruntime.process.render_plan import BoxSweep, Edges, RenderPlan
from stepruntime.render.crops import clean_aperture
from stepruntime.render.encoders import output_format, video_encoder
from stepruntime.render.fragments import Packet
from stepruntime.render.obscure import as_stored, blank_outside, obscure

_BOXES_OF_LOOK = ("colr", "pasp", "clap", "mdcv", "clli")
_LEAST_GOP_S = 0.4


class _Slot(NamedTuple):
    """A picture that the render shows."""

    picture: CodedPicture
    boxes: list[Edges]


class _Coded(NamedTuple):
    data: bytes
    is_keyframe: bool
    pts: int
    place: (
        CodedPicture  # the one that has its rank in the order of showing, and gives its decode time
    )


class VideoRender:
    """Its size and format are those of the first picture of `model`, or else of the source."""

    def __init__(
        self, source: SampleSource, plan: RenderPlan, model: Iterable[CodedPicture] | None = None
    ) -> None:
        self.copied_count = self.encoded_count = self.damaged_count = 0
        self._source, self._plan = source, plan
        self._stored, self._clock = source.track_job.track, source.track_job.clock
        self._decoder, self._scaler = Decoder(source), VideoReformatter()
        self._apertures = [clean_aperture(entry) for entry in self._stored.entries]
        self._sweep, self._last_start = BoxSweep(plan), -(1 << 63)
        self._decode_units = (each for each in decode_units(source.samples()) if each.feed)
        if model is None:
            first, frame = self._first_picture(self._decode_units)
            self._decode_units = (each for each in chain([first], self._decode_units))
        else:
            first, frame = self._first_picture(each for each in decode_units(model) if each.feed)
        self._size = [max(16, side + side % 2) for side in (frame.width, frame.height)]
        self._format = output_format(frame)
        self._original = self._parameters_to_splice_with(first, frame)
        self._first_sequences = self._original and self._original.sequences()
        self._like = self._converted(frame)
        ticks = median_low(max(1, each.end - each.pts) for each in first.feed)
        self._frame_rate = Fraction(self._stored.timescale, ticks).limit_denominator(1001)
        self._frame_rate = min(max(self._frame_rate, Fraction(1)), Fraction(240))
        self._sps_id = self._original.free_id() if self._original else 0
        self._encoder: VideoCodecContext | None
        self._encoder, self._entry = self._open_encoder()
        self._own = h264.Parameters.read(visual_boxes(self._entry).get("avcC", b""))
        self._waiting: deque[CodedPicture] = deque()  # in the encoder
        self._keyframe_tick: int | None = None
        # Every picture is decoded this long before its turn, so a seam needs no step in time.
        self._delay = (
            2 * max(map(_delay_of, (first.feed, first.following))) if self._original else 0
        )
        edits = Edits(Fraction(0), self._delay or None)
        self.track = replace(self._stored, id=1, entries=(self._whole_entry(),), edits=edits)

    def packets(self) -> Iterator[Packet]:
        for coded, following in pairwise(chain(self._coded(), [None])):
            assert coded
            start, end = coded.place.start, max(coded.place.end, coded.place.start + 1)
            if following and not self._has_gap(start, following.place.start):
                end = following.place.start
            end = min(end, following.place.start) if following else end
            decode_time = max(0, start - self._clock.zero_tick)
            offset = coded.pts - start + self._delay
            yield Packet(decode_time, end - start, offset, coded.is_keyframe, coded.data)

    def _has_gap(self, from_tick: int, until_tick: int) -> bool:
        gaps = self._source.gaps
        position = bisect_left(gaps, from_tick, key=lambda gap: gap[0])
        return position < len(gaps) and gaps[position][0] < until_tick

    def _first_picture(self, units: Iterable[DecodeUnit]) -> tuple[DecodeUnit, av.VideoFrame]:
        for unit in units:
            for _, frame in self._decoder.decode(unit, {p.number for p in unit.feed}):
                return unit, frame
            self.damaged_count += len(unit.shown)
        raise StepError("decode_failed", "No picture of the video can be decoded.")

    def _parameters_to_splice_with(
        self, first: DecodeUnit, frame: av.VideoFrame
    ) -> h264.Parameters | None:
        is_plain = frame.format.name == self._format != "yuv420p10le" and not frame.interlaced_frame
        is_same_size = [frame.width, frame.height] == self._size
        entries = self._stored.entries
        is_first_entry = first.feed[0].description == 1
        if not (is_first_entry and entries[0].codec == "h264" and is_plain and is_same_size):
            return None
        parameters = h264.Parameters.read(visual_boxes(entries[0])["avcC"])
        parameters.learn(h264.units_of(self._source.data(first.feed[0]), parameters.length_bytes))
        # A copied picture brings along the pixels that a crop hides, which nobody has checked.
        sequences = map(read_sps, parameters.sequences())
        is_all_shown = all(sps and sps.has_only_padding(*self._size) for sps in sequences)
        return parameters if is_all_shown and not self._apertures[0] else None

    def _whole_entry(self) -> SampleEntry:
        """Return one `avc1` entry that has both streams' parameters, under distinct ids."""
        given = visual_boxes(self._stored.entries[0])
        boxes = visual_boxes(self._entry) | {n: given[n] for n in _BOXES_OF_LOOK if n in given}
        boxes.pop("btrt", None)
        if self._original:
            boxes["avcC"] = h264.Parameters(self._original.sets | self._own.sets).avcc()
        return with_visual_boxes(self._entry, boxes)

    def _coded(self) -> Iterator[_Coded]:
        for unit in self._decode_units:
            slots = list(self._slots(unit))
            if slots and self._can_copy(unit, slots):
                yield from self._drain()
                yield from self._copy(unit)
            elif slots:
                yield from self._encode(unit, slots)
        yield from self._drain()

    def _slots(self, unit: DecodeUnit) -> Iterator[_Slot]:
        next_starts = [each.start for each in unit.shown[1:]]
        # Through a gap, the last picture stays on screen until the next keyframe.
        ends = [each.end for each in unit.shown[-1:]]
        next_starts.append(max([*ends, *(each.start for each in unit.following[:1])], default=0))
        for picture, next_start in zip(unit.shown, next_starts, strict=False):
            start_ms = self._clock.to_ms(picture.start)
            is_checked = self._plan.was_checked("video", start_ms, picture.segment.fragment_number)
            if is_checked and picture.start > self._last_start:
                self._last_start = picture.start
                end_ms = self._clock.to_ms(next_start)
                yield _Slot(picture, self._sweep.on_picture((start_ms, max(end_ms, start_ms + 1))))

    def _can_copy(self, unit: DecodeUnit, slots: list[_Slot]) -> bool:
        """Return whether a unit is a closed GOP that is all shown and does not change."""
        if not self._original or any(each.description != 1 for each in unit.feed):
            return False
        units = self._units(unit.feed[0])
        self._original.learn(units)
        return (
            h264.starts_afresh(units)
            and self._original.sequences() == self._first_sequences  # or the size may differ
            and len(slots) == len(unit.feed)
            and all(not boxes and each.start == each.pts and each.size for each, boxes in slots)
            and _delay_of(unit.feed) <= self._delay
            and self._keeps_its_sequences(unit.feed[1:])
        )

    def _keeps_its_sequences(self, pictures: list[CodedPicture]) -> bool:
        """Return whether no picture brings a new SPS, which could crop differently."""
        assert self._original
        for picture in pictures:
            brought = h264.Parameters({})
            brought.learn(self._units(picture))
            self._original.learn(brought.sequences())
            if self._original.sequences() != self._first_sequences:
                return False
        return True

    def _units(self, picture: CodedPicture) -> list[bytes]:
        assert self._original
        return h264.needed(h264.units_of(self._source.data(picture), self._original.length_bytes))

    def _copy(self, unit: DecodeUnit) -> Iterator[_Coded]:
        assert self._original
        for picture, place in zip(unit.feed, unit.shown, strict=True):
            units = self._units(picture)
            self._original.learn(units)
            units = self._original.leading(units) if picture.is_keyframe else units
            yield _Coded(h264.as_sample(units), picture.is_keyframe, picture.pts, place)
        self.copied_count += len(unit.feed)

    def _encode(self, unit: DecodeUnit, slots: list[_Slot]) -> Iterator[_Coded]:
        boxes, last_start = {slot.picture.number: slot.boxes for slot in slots}, None
        for picture, decoded in self._decoder.decode(unit, boxes.keys()):
            if last_start is not None and picture.start <= last_start:
                continue
            frame = self._converted(self._fitted(decoded, picture.description))
            if boxes[picture.number]:
                obscure(frame, (as_stored(box, self._stored) for box in boxes[picture.number]))
            if aperture := self._apertures[picture.description - 1]:
                blank_outside(frame, aperture)
            is_keyframe = last_start is None and self._is_keyframe_due(picture.start)
            frame.pict_type = PictureType.I if is_keyframe else PictureType.NONE
            frame.pts = max(0, picture.start - self._clock.zero_tick)
            frame.time_base = Fraction(1, self._stored.timescale)
            self._encoder = self._encoder or self._open_encoder()[0]
            self._waiting.append(picture)
            self.encoded_count, last_start = self.encoded_count + 1, picture.start
            self.damaged_count += decoded.is_corrupt - 1
            yield from self._take(self._encoder.encode(frame))
        self.damaged_count += len(slots)

    def _is_keyframe_due(self, tick: int) -> bool:
        """Return whether the source has a keyframe here, unless it has nothing but keyframes."""
        least_ticks = _LEAST_GOP_S * self._stored.timescale
        is_due = self._keyframe_tick is None or tick - self._keyframe_tick >= least_ticks
        self._keyframe_tick = tick if is_due else self._keyframe_tick
        return is_due

    def _fitted(self, frame: av.VideoFrame, description: int) -> av.VideoFrame:
        """Return a picture that is to fill the frame. In one file, boxes need a plain scaling."""
        return frame

    def _converted(self, frame: av.VideoFrame) -> av.VideoFrame:
        is_rgb = frame.format.is_rgb or frame.format.has_palette
        width, height = self._size
        return self._scaler.reformat(
            frame,
            width,
            height,
            self._format,
            interpolation="BICUBIC",
            dst_colorspace=Colorspace.ITU709 if is_rgb else None,
            dst_color_range=ColorRange.MPEG if is_rgb else None,
        )

    def _open_encoder(self) -> tuple[VideoCodecContext, SampleEntry]:
        return video_encoder(self._like, self._stored, self._frame_rate, self._sps_id)

    def _drain(self) -> Iterator[_Coded]:
        if self._encoder and self._keyframe_tick is not None:
            yield from self._take(self._encoder.encode(None))
            self._encoder = self._keyframe_tick = None

    def _take(self, packets: list[Any]) -> Iterator[_Coded]:
        for packet in packets:
            units = h264.units_between_start_codes(bytes(packet))
            if self._entry.codec == "h264":
                units = h264.needed(units)
            if self._original and packet.is_keyframe:
                units = self._own.leading(units)
            picture = self._waiting.popleft()
            yield _Coded(h264.as_sample(units), packet.is_keyframe, picture.start, picture)


def _delay_of(feed: list[CodedPicture]) -> int:
    """Return how much earlier samples must be decoded, for none to be shown before it is."""
    in_turn = sorted(each.pts for each in feed)
    return max((turn - each.pts for turn, each in zip(in_turn, feed, strict=True)), default=0)

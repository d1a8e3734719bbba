"""Joins the two fields of an H.264 frame, which camcorders code apart, into the one MP4 sample."""

from collections.abc import Iterable, Iterator
from typing import Any

import av

from fragline.bitstream import h264
from fragline.bitstream.h264_headers import Field, Sps, read_field, read_sps


def with_fields_joined(packets: Iterable["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
    joiners: dict[int, _Joiner] = {}
    for packet in packets:
        context = packet.stream.codec_context
        if context is None or context.name != "h264":
            yield packet
            continue
        if packet.stream_index not in joiners:
            joiners[packet.stream_index] = _Joiner(context.extradata or b"")
        yield from joiners[packet.stream_index].take(packet)
    for joiner in joiners.values():
        yield from [joiner.held[0]] if joiner.held else ()


class _Joiner:
    def __init__(self, extradata: bytes) -> None:
        self.held: tuple[av.Packet[Any], Field] | None = None  # a first field
        self._has_lengths = extradata[:1] == b"\1"
        self._parameters = h264.Parameters.read(extradata if self._has_lengths else b"")
        self._sps: Sps | None = None
        self._learn(h264.units_between_start_codes(b"" if self._has_lengths else extradata))

    def take(self, packet: "av.Packet[Any]") -> Iterator["av.Packet[Any]"]:
        field, held, self.held = self._field_of(packet), self.held, None
        if held and field == held[1]._replace(is_bottom=not held[1].is_bottom):
            yield _joined(held[0], packet)
            return
        yield from [held[0]] if held else ()
        if field:
            self.held = (packet, field)
        else:
            yield packet

    def _field_of(self, packet: "av.Packet[Any]") -> Field | None:
        if not (packet.is_keyframe or (self._sps and self._sps.may_have_fields)):
            return None
        if self._has_lengths:
            units = list(h264.units_of(bytes(packet), self._parameters.length_bytes))
        else:
            units = h264.units_between_start_codes(bytes(packet))
        self._learn(units)
        slices = (unit for unit in units if unit and h264.is_slice(unit))
        fields = {read_field(unit, self._sps) for unit in slices if self._sps}
        return fields.pop() if len(fields) == 1 else None

    def _learn(self, units: list[bytes]) -> None:
        self._parameters.learn(units)
        self._sps = next(map(read_sps, self._parameters.sequences()), None)


def _joined(first: "av.Packet[Any]", second: "av.Packet[Any]") -> "av.Packet[Any]":
    packet = av.Packet(first.size + second.size)
    packet.update(bytes(first) + bytes(second))
    packet.stream, packet.time_base = first.stream, first.time_base
    packet.pts, packet.dts, packet.is_keyframe = first.pts, first.dts, first.is_keyframe
    packet.duration = (first.duration or 0) + (second.duration or 0)
    packet.is_corrupt = first.is_corrupt or second.is_corrupt
    return packet

"""Reads packets from an untrusted file, which can make FFmpeg open nothing else."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple, TypeAlias

import av
from av.container import Flags, InputContainer
from av.stream import Stream

from fragline.bitstream.audio import AAC_RATES_BY_INDEX
from fragline.containers import MAX_PIXELS, open_container
from fragline.mp4.groups import most_sample_bytes
from stepruntime.convert.remux.clock import PacketTimes
from stepruntime.convert.remux.fields import with_fields_joined
from stepruntime.errors import StepError

Packet: TypeAlias = "av.Packet[Any]"

# Formats that hold their own media: no playlists, pictures, text or devices.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,ogg,mxf,gxf,nut,dv,rm,ivf,wtv,nsv,nuv,swf,"
    "dhav,ifv,hxvs,luodat,lvf,mxg,nc,sdr2,mpjpeg,yuv4mpegpipe,"
    "h264,hevc,vvc,av1,obu,m4v,mpegvideo,h263,vc1,dirac,dnxhd,"
    "wav,w64,aiff,caf,au,voc,nistsphere,flac,mp3,aac,loas,ac3,eac3,dts,dtshd,truehd,mlp,"
    "amr,qcp,ape,wv,tta,tak,mpc,mpc8,oma,dsf,dss"
)
_PICTURE_BRANDS = ("avif", "heic", "heix", "mif1")
_OPTIONS = {
    "fflags": "-genpts",  # PyAV's default, which invents wrong times for reordered H.264
    "merge_pmt_versions": "1",  # joined transport streams may number their tracks differently
    "analyzeduration": "30000000",  # PyAV never shows a track that is found later
    "probesize": str(16 << 20),
}
# In these a track may begin anywhere. So all of the file is probed, with none of it kept in memory.
_WITHOUT_TRACK_LIST = ("flv", "live_flv", "mpeg")
_PROBE_ALL = {
    "fflags": "-genpts+nobuffer",
    "analyzeduration": str(1 << 60),
    "probesize": str(1 << 60),
}


class _Source:
    """Hides the file's name, and keeps its own failures apart from FFmpeg's."""

    def __init__(self, file: IO[bytes]) -> None:
        self.size = file.seek(0, os.SEEK_END)
        self.failure: Exception | None = None
        self._file = file
        self._position = 0

    def read(self, count: int) -> bytes:
        if self.failure or self._position >= self.size:
            return b""
        try:
            self._file.seek(self._position)
            data = self._file.read(count)
        except Exception as error:
            self.failure = error
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        # A damaged file asks for any offset, and that is no failure of the disk.
        position = offset + (0, self._position, self.size)[whence]
        if not 0 <= position < 1 << 63:
            return -errno.EINVAL
        self._position = position
        return position

    def tell(self) -> int:
        return self._position


class Input:
    def __init__(self, source: _Source, container: InputContainer) -> None:
        self.container = container
        self.byte_size = source.size
        self.ended_in_error = False
        self._source = source

    def packets(self, note_progress: Callable[[], None]) -> Iterator[Packet]:
        return with_fields_joined(self._packets(note_progress))

    def _packets(self, note_progress: Callable[[], None]) -> Iterator[Packet]:
        """Read on after damage, for as long as that gets further into the file."""
        failed_at = -1
        # FFmpeg reads a group of pictures again for each edit that starts inside it.
        room_bytes = 4 * most_sample_bytes(self.byte_size)
        while True:
            try:
                for packet in self.container.demux():
                    note_progress()
                    if (room_bytes := room_bytes - packet.size) < 0:
                        message = "The file lists the same bytes as samples again and again."
                        raise StepError("unreadable_media", message)
                    if packet.size:
                        self.ended_in_error = False
                        yield packet
                return
            except IndexError:  # from PyAV, at the end of a file in which a track appeared late
                return
            except av.FFmpegError:
                self.ended_in_error = True
                if self._source.tell() <= failed_at:
                    return
                failed_at = self._source.tell()


@contextmanager
def open_input(file: IO[bytes]) -> Iterator[Input]:
    source = _Source(file)
    try:
        with _open(source) as container:
            yield Input(source, container)
    finally:
        if source.failure:
            raise source.failure  # whatever else happened is its consequence


def _open_with_all_tracks(source: Any) -> InputContainer:
    def opened(options: dict[str, str]) -> InputContainer:
        source.seek(0, os.SEEK_SET)
        return open_container(source, _FORMATS, options)

    container = opened(_OPTIONS)
    if container.format.name not in _WITHOUT_TRACK_LIST:
        return container
    with container:
        early_count = len(container.streams)
    container = opened(_OPTIONS | _PROBE_ALL)
    if len(container.streams) > early_count:
        container.seek(0, unsupported_byte_offset=True)
        return container
    container.close()
    return opened(_OPTIONS)


def _open(source: Any) -> InputContainer:
    limits = {"max_pixels": str(MAX_PIXELS)}
    try:
        container = _open_with_all_tracks(source)
    except av.FFmpegError as error:
        message = "The file is no audio or video recording, or its header is damaged or missing."
        raise StepError("unreadable_media", message) from error
    if container.metadata.get("major_brand") in _PICTURE_BRANDS:
        container.close()
        raise StepError("unreadable_media", "The file is a still image, not a recording.")
    codecs = {codec_name(stream) for stream in container.streams.video}
    if container.format.name == "mpeg" and codecs & {"mpeg1video", "mpeg2video"}:
        # Few pictures have times here, and the others follow from their types.
        container.flags |= Flags.gen_pts.value  # type: ignore[operator]
    for stream in container.streams:
        if stream.type in ("video", "audio") and stream.codec_context:
            stream.codec_context.thread_count = 1
            stream.codec_context.options = limits | {"flags": "+bitexact"}
    return container


def codec_name(stream: Stream) -> str:
    if stream.codec_context:
        return stream.codec_context.codec.canonical_name
    return (stream.type == "data" and getattr(stream, "name", None)) or "unknown"


class AdtsSetup(NamedTuple):
    profile: int
    rate: int
    layout: int
    sample_count: int


def adts_setup(packet: Packet) -> AdtsSetup | None:
    """Return what the header says, if this is AAC with one in each packet."""
    head = memoryview(packet)[:7]
    is_adts = len(head) == 7 and head[0] == 0xFF and head[1] & 0xF6 == 0xF0
    if (
        not is_adts
        or head[2] >> 2 & 15 >= len(AAC_RATES_BY_INDEX)
        or codec_name(packet.stream) != "aac"
    ):
        return None
    layout = (head[2] & 1) << 2 | head[3] >> 6
    return AdtsSetup(
        head[2] >> 6, AAC_RATES_BY_INDEX[head[2] >> 2 & 15], layout, (head[6] % 4 + 1) << 10
    )


def stamp_of(packet: Packet) -> PacketTimes:
    tick_s = float(packet.time_base)
    if setup := adts_setup(packet):
        # FFmpeg counts on from the last stated time at the file's first rate, which may change.
        is_stated = packet.pos is not None and packet.stream.container.format.name != "aac"
        time_s = packet.pts * tick_s if is_stated and packet.pts is not None else None
        return PacketTimes(time_s, time_s, setup.sample_count / setup.rate)
    duration_s = (packet.duration or 0) * tick_s
    # FFmpeg takes the millisecond clock of a browser's recording for its frame rate.
    least_s = 0.001 if packet.stream.type == "video" else 0
    return PacketTimes(
        None if packet.pts is None else packet.pts * tick_s,
        None if packet.dts is None else packet.dts * tick_s,
        duration_s if duration_s > least_s else None,
        packet.is_keyframe,
    )

"""The frames of sound that MPEG-TS carries: AAC in ADTS, MPEG audio and AC-3."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

HEAD_BYTES = 8
AAC_RATES_BY_INDEX = (
    *(96000, 88200, 64000, 48000, 44100, 32000),
    *(24000, 22050, 16000, 12000, 11025, 8000),
)

_MPEG_RATES = (44100, 48000, 32000)
_AC3_RATES = (48000, 44100, 32000)
_LAYER_2_KBPS = (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384)
_LAYER_3_KBPS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_LOW_RATE_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_AC3_KBPS = (*_LAYER_3_KBPS, 384, 448, 512, 576, 640)
_AC3_CHANNELS = (2, 1, 2, 3, 3, 4, 4, 5)


class SoundSetup(NamedTuple):
    """What a sample entry says of a stream."""

    tag: str
    sample_rate: int
    channels: int
    box_type: str = ""
    configuration: bytes = b""


class SoundFrame(NamedTuple):
    setup: SoundSetup
    size: int  # with its header
    header_size: int  # which MP4 leaves out
    sample_count: int


# Each takes `HEAD_BYTES`, and returns None if they begin no frame that MP4 can hold as it is.
FrameReader = Callable[[bytes], SoundFrame | None]


def adts_frame(head: bytes) -> SoundFrame | None:
    if head[0] != 0xFF or head[1] & 0xF6 != 0xF0 or head[6] & 3:
        return None
    size, header_size = int.from_bytes(head[3:6]) >> 5 & 0x1FFF, 7 if head[1] & 1 else 9
    setup = aac_setup(head[2] >> 6, head[2] >> 2 & 15, (head[2] & 1) << 2 | head[3] >> 6)
    return SoundFrame(setup, size, header_size, 1024) if setup and size > header_size else None


@lru_cache(64)
def aac_setup(profile: int, rate_index: int, layout: int) -> SoundSetup | None:
    if rate_index >= len(AAC_RATES_BY_INDEX) or layout == 0:
        return None
    config = (profile + 1 << 11 | rate_index << 7 | layout << 3).to_bytes(2)
    rate = AAC_RATES_BY_INDEX[rate_index]
    return SoundSetup("mp4a", rate, layout + (layout == 7), "esds", _esds(0x40, config))


def mpeg_frame(head: bytes) -> SoundFrame | None:
    version, layer = head[1] >> 3 & 3, 4 - (head[1] >> 1 & 3)
    speed, rate_index = (head[2] >> 4) - 1, head[2] >> 2 & 3
    is_frame = head[0] == 0xFF and head[1] >= 0xE0 and version != 1 and layer in (2, 3)
    if not (is_frame and 0 <= speed < 14 and rate_index < 3):
        return None
    rate, channels = _MPEG_RATES[rate_index] >> (2, 0, 1, 0)[version], 2 - (head[3] >= 0xC0)
    speeds = _LOW_RATE_KBPS if version < 3 else _LAYER_2_KBPS if layer == 2 else _LAYER_3_KBPS
    sample_count = 576 if version < 3 and layer == 3 else 1152
    size = sample_count * 125 * speeds[speed] // rate + (head[2] >> 1 & 1)
    setup = SoundSetup(".mp2", rate, channels)
    if layer == 3:
        setup = SoundSetup("mp4a", rate, channels, "esds", _esds(0x6B if version == 3 else 0x69))
    return SoundFrame(setup, size, 0, sample_count)


def ac3_frame(head: bytes) -> SoundFrame | None:
    rate_index, size_code, mode = head[4] >> 6, head[4] & 63, head[6] >> 5
    if head[:2] != b"\x0b\x77" or rate_index == 3 or size_code >= 38 or head[5] >> 3 > 8:
        return None
    rate = _AC3_RATES[rate_index]
    words = _AC3_KBPS[size_code >> 1] * 96_000 // rate + (size_code & rate_index & 1)
    mix_bits = 2 * ((mode in (3, 5, 7)) + (mode >= 4) + (mode == 2))
    has_low = head[6] >> 4 - mix_bits & 1
    dac3 = rate_index << 22 | head[5] << 14 | mode << 11 | has_low << 10 | size_code >> 1 << 5
    setup = SoundSetup("ac-3", rate, _AC3_CHANNELS[mode] + has_low, "dac3", dac3.to_bytes(3))
    return SoundFrame(setup, 2 * words, 0, 1536)


def _esds(object_type: int, config: bytes = b"") -> bytes:
    def descriptor(tag: int, payload: bytes) -> bytes:
        return bytes((tag, len(payload))) + payload

    decoder = bytes((object_type, 0x15)) + bytes(11) + (config and descriptor(5, config))
    return bytes(4) + descriptor(3, bytes(3) + descriptor(4, decoder) + descriptor(6, b"\2"))

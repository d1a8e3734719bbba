"""One coded frame of silence, for the codecs where that needs no encoder."""

from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from fragline.bitstream.audio import AAC_RATES_BY_INDEX
from fragline.errors import Refusal
from fragline.mp4.codec_strings import codec_string
from fragline.mp4.codecs import SampleEntry, audio_specific_config, configuration

# A channel with a gain, one long window and no bands, so no spectrum (ISO/IEC 14496-3, 4.4.2).
_CHANNEL = "10000000" + "0" * 14
_SINGLE, _PAIR, _LOW, _END = "000", "001", "011", "111"
_AAC_LAYOUTS = {
    1: [(_SINGLE, 0)],
    2: [(_PAIR, 0)],
    6: [(_SINGLE, 0), (_PAIR, 0), (_PAIR, 1), (_LOW, 0)],
}
_OPUS_SILENCE = b"\xf8\xff\xfe"  # 20 ms of CELT with its silence flag set (RFC 6716, 4.3)


class SilentFrame(NamedTuple):
    data: bytes
    duration_s: Fraction


def silent_frame(entry: SampleEntry) -> SilentFrame | None:
    with suppress(Refusal, LookupError):
        if codec_string(entry) == "mp4a.40.2":
            config = audio_specific_config(configuration(entry, "esds"))
            duration_s = Fraction(960 if config & 4 else 1024, AAC_RATES_BY_INDEX[config >> 7 & 15])
            return SilentFrame(_aac_frame(_AAC_LAYOUTS[config >> 3 & 15]), duration_s)
        if entry.codec == "opus" and configuration(entry, "dOps").number("B", 10) == 0:
            return SilentFrame(_OPUS_SILENCE, Fraction(1, 50))  # one stream: mono or stereo
    return None


def _aac_frame(elements: list[tuple[str, int]]) -> bytes:
    bits = "".join(
        f"{kind}{instance:04b}" + ("0" + _CHANNEL * 2 if kind == _PAIR else _CHANNEL)
        for kind, instance in elements
    )
    bits += _END
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)

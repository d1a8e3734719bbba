"""The `codecs` parameter of RFC 6381, by which a player decides whether it can play a track.

The forms are those of ISO/IEC 14496-15 annex E, and of the AV1 and VP bindings to MP4.
"""

from contextlib import suppress

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from fragline.mp4.codecs import SampleEntry, audio_specific_config, configuration, object_type

_MPEG4_AUDIO = 0x40
_NAMES = {"Opus": "opus", "fLaC": "flac", ".mp3": "mp4a.6B", "vp08": "vp8"}
# Dolby Vision's own strings need a decoder for it. The picture beneath it is plain.
_BASE_LAYERS = {"dva1": "avc1", "dvav": "avc3", "dvh1": "hvc1", "dvhe": "hev1"}


def codec_string(entry: SampleEntry) -> str:
    """Return the RFC 6381 codec string, or just the entry's type if its setup is missing."""
    tag = _BASE_LAYERS.get(entry.tag, entry.tag)
    with suppress(Refusal, KeyError):
        match entry.codec:
            case "h264":
                return f"{tag}.{configuration(entry, 'avcC').unpack('3s', 1)[0].hex()}"
            case "hevc":
                return f"{tag}.{_hevc(configuration(entry, 'hvcC'))}"
            case "av1":
                return f"{tag}.{_av1(configuration(entry, 'av1C'))}"
            case "vp9":
                profile, level, packed = configuration(entry, "vpcC").unpack("3B", 4)
                return f"{tag}.{profile:02}.{level or 10:02}.{packed >> 4:02}"  # 0 is no level
        if tag in ("mp4a", "mp4v"):
            return f"{tag}.{_mpeg4(configuration(entry, 'esds'))}"
    return _NAMES.get(tag) or "".join(c if c.isalnum() else "-" for c in tag)


def _mpeg4(esds: Box) -> str:
    config = audio_specific_config(esds)
    if object_type(esds) != _MPEG4_AUDIO or not config:
        return f"{object_type(esds):02X}"
    audio_type = config >> 11
    return f"40.{32 + (config >> 5 & 63) if audio_type == 31 else audio_type}"


def _hevc(hvcc: Box) -> str:
    packed, compatibility, constraints, level = hvcc.unpack("BI6sB", 1)
    profile = ("", "A", "B", "C")[packed >> 6] + str(packed & 31)
    reversed_flags = int(f"{compatibility:032b}"[::-1], 2)
    tier = "H" if packed & 32 else "L"
    flags = (f"{byte:02X}" for byte in constraints.rstrip(b"\0"))
    return ".".join((profile, f"{reversed_flags:X}", f"{tier}{level}", *flags))


def _av1(av1c: Box) -> str:
    packed, flags = av1c.unpack("BB", 1)
    bit_depth = (12 if flags & 32 else 10) if flags & 64 else 8
    return f"{packed >> 5}.{packed & 31:02}{'H' if flags & 128 else 'M'}.{bit_depth:02}"

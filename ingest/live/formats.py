"""Tells formats by their first bytes, so that a live push of garbage is refused at once."""

import re

_MATROSKA = b"\x1a\x45\xdf\xa3"
# MPEG-TS, M2TS, Matroska and WebM, FLV, AVI and WAV, Ogg, FLAC, MP3, MPEG-PS and raw video, ASF.
_OTHERS = re.compile(
    rb"G(.{187}G|.{0,187}\Z)|.{4}G.{191}G|\x1a\x45\xdf\xa3|FLV\x01|RIFF|OggS|fLaC|ID3"
    rb"|\x00\x00\x00?\x01|\x30\x26\xb2\x75",
    re.DOTALL,
)


def is_other_container(head: bytes) -> bool:
    return _OTHERS.match(head) is not None


def begins_a_recording(head: bytes) -> bool:
    """Return whether bytes begin a format whose beginning cannot be taken for its middle."""
    return head[4:8] == b"ftyp" or head.startswith(_MATROSKA)

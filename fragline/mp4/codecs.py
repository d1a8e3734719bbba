"""Sample entries (`stsd`): which codec a track holds, and its picture or sound format."""

import math
from dataclasses import dataclass
from fractions import Fraction

from fragline.bitstream import hevc
from fragline.errors import Refusal
from fragline.mp4.boxes import Box

_VIDEO_TAGS = {
    "h264": "avc1 avc3 dva1 dvav",
    "hevc": "hvc1 hev1 dvh1 dvhe",
    "vvc": "vvc1 vvi1",
    "av1": "av01",
    "vp8": "vp08",
    "vp9": "vp09",
    "mpeg4": "mp4v",
    "h263": "s263 h263",
    "mjpeg": "jpeg mjpa",
    "prores": "apco apcs apcn apch ap4h ap4x",
}
_AUDIO_TAGS = {
    "aac": "mp4a",
    "opus": "Opus",
    "flac": "fLaC",
    "alac": "alac",
    "ac3": "ac-3",
    "eac3": "ec-3",
    "mp3": ".mp3",
    "mp2": ".mp2",
    "amr_nb": "samr",
    "amr_wb": "sawb",
    "pcm": "twos sowt in24 in32 fl32 fl64 lpcm ipcm fpcm",
    "pcm_mulaw": "ulaw",
    "pcm_alaw": "alaw",
    "adpcm": "ima4 ms\0\x02 ms\0\x11",
}
_CODECS = {
    kind: {tag: codec for codec, tags in table.items() for tag in tags.split(" ")}
    for kind, table in (("video", _VIDEO_TAGS), ("audio", _AUDIO_TAGS))
}
# `mp4a` and `mp4v` hold several codecs, told apart by the object type in `esds`.
_OBJECT_TYPES = {0x69: "mp3", 0x6B: "mp3", 0x6C: "mjpeg", 0x6A: "mpeg1video"} | dict.fromkeys(
    range(0x60, 0x66), "mpeg2video"
)
_CONFIGURATIONS = {"h264": "avcC", "hevc": "hvcC"}
_ENCRYPTED_TAGS = ("encv", "enca", "enct", "encs", "encm", "drmi", "drms")
VISUAL_FIELDS_BYTES = 78
_SOUND_FIELDS_BYTES = {0: 28, 1: 44, 2: 64}  # by QuickTime's sound description version


@dataclass(frozen=True, slots=True)
class SampleEntry:
    tag: str
    codec: str
    payload: bytes
    width: int = 0
    height: int = 0
    pixel_aspect: Fraction | None = None
    sample_rate: int = 0
    channels: int = 0
    # QuickTime counts such audio in PCM frames; this many frames take this many bytes.
    frames_per_block: int = 0
    bytes_per_block: int = 0


def read_sample_entries(stsd: Box, kind: str) -> tuple[SampleEntry, ...]:
    count = stsd.number("I", 4)
    boxes = list(stsd.children(8))
    if not 0 < count <= len(boxes):
        raise stsd.invalid(f"declares {count} entries and holds {len(boxes)}")
    is_quicktime = stsd.number("B") == 0
    return tuple(read_sample_entry(box, kind, is_quicktime) for box in boxes[:count])


def read_sample_entry(box: Box, kind: str, is_quicktime: bool = False) -> SampleEntry:
    if box.type in _ENCRYPTED_TAGS:
        message = f"Box {box.type!a} at offset {box.offset} is encrypted. Send media without DRM."
        raise Refusal("encrypted_media", message)
    if kind not in _CODECS:
        return SampleEntry(box.type, ascii(box.type)[1:-1].strip(), bytes(box.payload))
    codec = _CODECS[kind].get(box.type)
    if codec is None:
        raise Refusal(
            "unsupported_codec",
            f"Box {box.type!a} at offset {box.offset} is no supported {kind} codec. "
            f"Use one of: {', '.join(dict.fromkeys(_CODECS[kind].values()))}.",
        )
    return _visual_entry(box, codec) if kind == "video" else _sound_entry(box, codec, is_quicktime)


def _extensions(entry: Box, at: int) -> dict[str, Box]:
    """Return the boxes after an entry's fixed fields. Cameras pad them, so junk ends them."""
    found: dict[str, Box] = {}
    try:
        for child in entry.children(at):
            found.setdefault(child.type, child)
    except Refusal:
        pass
    return found


def configuration(entry: SampleEntry, box_type: str) -> Box:
    """Return an entry's configuration box, or raise KeyError. A sound entry must be in ISO form."""
    box = Box(entry.tag, 0, len(entry.payload) + 8, 8, entry.payload)
    is_video = entry.tag in _CODECS["video"]
    return _extensions(box, VISUAL_FIELDS_BYTES if is_video else _SOUND_FIELDS_BYTES[0])[box_type]


def visual_boxes(entry: SampleEntry) -> dict[str, bytes]:
    """Return the payloads of a video entry's boxes, by type."""
    box = Box(entry.tag, 0, len(entry.payload) + 8, 8, entry.payload)
    return {name: bytes(b.payload) for name, b in _extensions(box, VISUAL_FIELDS_BYTES).items()}


def _visual_entry(box: Box, codec: str) -> SampleEntry:
    width, height = box.unpack("HH50x", 24)
    extensions = _extensions(box, VISUAL_FIELDS_BYTES)
    if codec in _CONFIGURATIONS and _CONFIGURATIONS[codec] not in extensions:
        raise box.invalid(f"has no {_CONFIGURATIONS[codec]!a}")
    across, down = extensions["pasp"].unpack("II") if "pasp" in extensions else (0, 0)
    return SampleEntry(
        box.type,
        _by_object_type(extensions.get("esds"), codec),
        _with_mended(box, extensions["hvcC"]) if codec == "hevc" else bytes(box.payload),
        width=width,
        height=height,
        pixel_aspect=Fraction(across, down) if across and down else None,
    )


def _with_mended(entry: Box, hvcc: Box) -> bytes:
    """Return an entry's payload with an `hvcC` that decoders take, whatever the camera wrote."""
    payload, mended = bytes(entry.payload), hevc.mended(bytes(hvcc.payload))
    if mended == hvcc.payload:
        return payload
    before = payload[: hvcc.offset - entry.payload_offset]
    after = payload[hvcc.end - entry.payload_offset :]
    return b"".join((before, (len(mended) + 8).to_bytes(4), b"hvcC", mended, after))


def _sound_entry(box: Box, codec: str, is_quicktime: bool) -> SampleEntry:
    version, channels, bits, sample_rate = box.unpack("H6xHH4xH2x", 8)
    version = version if is_quicktime and version in _SOUND_FIELDS_BYTES else 0
    extensions = _extensions(box, _SOUND_FIELDS_BYTES[version])
    if "wave" in extensions:
        extensions = _extensions(extensions["wave"], 0) | extensions
    block = _block_of(box.type, channels, bits) if "pcm" in codec else (0, 0)
    if version == 1:
        block = box.unpack("I4xI", 28)
    elif version == 2:
        exact_rate, channels, block_bytes, block_frames = box.unpack("dI12xII", 32)
        sample_rate = round(exact_rate) if math.isfinite(exact_rate) else 0
        sample_rate, block = min(max(sample_rate, 0), 1 << 31), (block_frames, block_bytes)
    esds = extensions.get("esds")
    payload = bytes(box.payload)
    if box.type == "mp4a" and version and esds:
        # Browsers read only the ISO form: no version fields, and `esds` outside `wave`.
        fields = (bytes(6), b"\0\1", bytes(8), min(channels, 255).to_bytes(2), b"\0\x10", bytes(4))
        rate = ((sample_rate if sample_rate < 1 << 16 else 0) << 16).to_bytes(4)
        payload = b"".join((*fields, rate, (len(esds.payload) + 8).to_bytes(4), b"esds"))
        payload += esds.payload
    return SampleEntry(
        box.type,
        _by_object_type(esds, codec),
        payload,
        sample_rate=sample_rate,
        channels=_aac_channels(esds) or channels,
        frames_per_block=block[0],
        bytes_per_block=block[1],
    )


def _block_of(tag: str, channels: int, bits: int) -> tuple[int, int]:
    if tag == "ima4":
        return 64, 34 * channels
    fixed_bits = {"ulaw": 8, "alaw": 8, "in24": 24, "in32": 32, "fl32": 32, "fl64": 64}
    return 1, channels * fixed_bits.get(tag, bits) // 8


def _decoder_config(esds: Box) -> int:
    """Return where the fields of the DecoderConfigDescriptor start (ISO/IEC 14496-1, 7.2.6)."""
    at = _after_descriptor_header(esds, 4)
    flags = esds.number("B", at + 2)
    at += 3 + (2 if flags & 0x80 else 0)
    at += 1 + esds.number("B", at) if flags & 0x40 else 0
    return _after_descriptor_header(esds, at + (2 if flags & 0x20 else 0))


def _after_descriptor_header(esds: Box, at: int) -> int:
    for length_at in range(at + 1, at + 5):
        if esds.number("B", length_at) < 0x80:
            break
    return length_at + 1


def object_type(esds: Box) -> int:
    return esds.number("B", _decoder_config(esds))


def audio_specific_config(esds: Box) -> int:
    """Return its first 16 bits (ISO/IEC 14496-3, 1.6.2.1), or 0 if there is none."""
    at = _decoder_config(esds) + 13
    if esds.payload[at : at + 1] != b"\5":
        return 0
    return int.from_bytes(esds.payload[_after_descriptor_header(esds, at) :][:2])


def _by_object_type(esds: Box | None, codec: str) -> str:
    return _OBJECT_TYPES.get(object_type(esds), codec) if esds else codec


def _aac_channels(esds: Box | None) -> int:
    # Muxers write 2 in the entry whatever the truth, which is in the AudioSpecificConfig.
    config = audio_specific_config(esds) if esds else 0
    audio_type, rate_index, layout = config >> 11, config >> 7 & 15, config >> 3 & 15
    if audio_type > 5 or rate_index == 15 or layout > 7:
        return 0
    return 8 if layout == 7 else layout

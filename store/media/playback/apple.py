"""What Apple's players need that others do without. No I/O."""

from dataclasses import replace

from fragline.mp4.codecs import SampleEntry, visual_boxes

CODEC_SPELLINGS = {"opus": "Opus", "flac": "fLaC"}

_PLAYABLE_TAGS = {"hev1": "hvc1", "dvhe": "dvh1"}
_PARAMETER_SET_KINDS = 3  # VPS, SPS and PPS
_RANGES = {16: "PQ", 18: "HLG"}  # by the transfer function's number in H.273


def as_hvc1(entry: SampleEntry) -> SampleEntry:
    """Rename an HEVC entry that lists its parameter sets. They stay in the samples too."""
    if entry.tag not in _PLAYABLE_TAGS:
        return entry
    array_count = int.from_bytes(visual_boxes(entry).get("hvcC", b"")[22:23])
    is_complete = array_count >= _PARAMETER_SET_KINDS
    return replace(entry, tag=_PLAYABLE_TAGS[entry.tag]) if is_complete else entry


def hdr_range(entry: SampleEntry) -> str | None:
    """Return the `VIDEO-RANGE` of an HDR picture, by its `colr` box."""
    colr = visual_boxes(entry).get("colr", b"")
    return _RANGES.get(int.from_bytes(colr[6:8])) if colr[:4] in (b"nclx", b"nclc") else None

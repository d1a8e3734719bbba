"""Media that costs nothing to store or decode, so that only the bookkeeping is measured."""

from pathlib import Path

from bench.harness.media import FRAGMENTED, made


def silence(length_s: int) -> Path:
    """Audio alone, in fragments of exactly 1 s."""
    source = ("-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono", "-t", length_s)
    frames = ("-c:a", "flac", "-frame_size", 4000, "-strict", "experimental")
    layout = ("-frag_duration", 1_000_000, *FRAGMENTED)
    return made(f"silence-{length_s}s.mp4", *source, *frames, *layout)


def speck(length_s: int) -> Path:
    """Video of 16 by 16 pixels, in fragments of 1 s and two frames."""
    source = ("-f", "lavfi", "-i", "color=gray:size=16x16:rate=2", "-t", length_s)
    frames = ("-c:v", "libx264", "-preset", "ultrafast", "-threads", 1, "-g", 2)
    return made(f"speck-{length_s}s.mp4", *source, *frames, *FRAGMENTED)

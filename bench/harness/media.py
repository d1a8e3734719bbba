"""The video that benchmarks use, made once by the ffmpeg program.

Footage is the video that $BENCH_VIDEO names, or else the road footage among the tests' real media
($TEST_MEDIA), or else a made clip.
"""

import fcntl
import hashlib
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from random import Random

from fragline.upload.recording import open_recording

_ROOT = Path(__file__).resolve().parents[2]
_ROAD_FOOTAGE = "dashcam-highway.mp4"

FOLDER = _ROOT / "build" / "bench"
SHARED_MEDIA = Path(os.environ.get("TEST_MEDIA") or _ROOT.parent / "shared" / "media")
LENGTH_S = 60
FRAGMENTED = ("-movflags", "frag_keyframe+empty_moov+default_base_moof+skip_trailer", "-f", "mp4")
_WITH_EDITS = ("-movflags", "frag_keyframe+delay_moov+default_base_moof", "-f", "mp4")

_WHO = ("The driver", "A police officer", "My manager", "The customer", "An old man", "Our team")
_DID = (
    "waited for a long time",
    "asked about the delivery",
    "opened the back door",
    "looked at the map again",
    "found a place to park",
    "called the main office",
)
_WHERE = (
    "before the morning shift.",
    "next to the railway station.",
    "while it was still raining.",
    "on the way to the airport.",
    "after the second stop.",
)


def ffmpeg_command(*arguments: object) -> list[str]:
    if not shutil.which("ffmpeg"):
        sys.exit("The benchmarks need the ffmpeg program, as a peer and to make their video.")
    return ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]


def ffmpeg_cpu_s(*arguments: object) -> float:
    return cpu_s_and_output(ffmpeg_command(*arguments))[0]


def cpu_s_and_output(command: Sequence[str | Path]) -> tuple[float, str]:
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s, output


def footage() -> str:
    """What `full_hd` and `road` show."""
    source = _footage_path()
    return f"{source.name}, scaled and looped" if source else "a made clip (ffmpeg's testsrc2)"


def full_hd(keyframe_every_s: int) -> Path:
    """1080p30 H.264 at 8 Mb/s with B-frames, and AAC. Each fragment is one GOP."""
    inputs, shape = _footage_arguments(1920, 1080)
    return _encoded(
        f"{_footage_name()}-1080p-keyframe-{keyframe_every_s}s.mp4",
        30 * keyframe_every_s,
        *(*inputs, "-f", "lavfi", "-i", "sine", *shape, "-map", "1:a"),
        *("-t", LENGTH_S, "-b:v", "8M"),
    )


def full_hd_without_audio(keyframe_every_s: int = 1) -> Path:
    """With audio, which ends a little before the video, a window needs the next fragment too."""
    muxed = full_hd(keyframe_every_s)
    return made(f"{muxed.stem}-video-only.mp4", "-i", muxed, "-an", "-c", "copy", *FRAGMENTED)


def full_hd_live() -> Path:
    """With no edit list, as in a live stream, B-frames make the video start after the audio."""
    muxed = full_hd(keyframe_every_s=1)
    return made(f"{muxed.stem}-live.mp4", "-i", muxed, "-c", "copy", *FRAGMENTED)


def full_hd_between_keyframes() -> Path:
    """An edit list hides the first half second, so each whole second is in the middle of a GOP."""
    muxed = full_hd(keyframe_every_s=1)
    return made(f"{muxed.stem}-from-500ms.mp4", "-ss", 0.5, "-i", muxed, "-c", "copy", *_WITH_EDITS)


def full_hd_looped(length_s: int) -> Path:
    """Without audio, whose padding would add to the length with each turn."""
    return looped(full_hd_without_audio(), length_s)


def looped(once: Path, length_s: int) -> Path:
    """Of video at 30 frames a second."""
    source = ("-stream_loop", -1, "-i", once, "-frames:v", 30 * length_s)
    return made(f"{once.stem}-{length_s}s.mp4", *source, "-c", "copy", *FRAGMENTED)


def in_100_kb_fragments() -> Path:
    return road(640, 360, 800_000, keyframe_every_s=1, length_s=30)


def road(width: int, height: int, bits_per_s: int, keyframe_every_s: int, length_s: int) -> Path:
    """H.264 at 30 frames a second with B-frames, and no audio. Each fragment is one GOP."""
    inputs, shape = _footage_arguments(width, height)
    name = f"{_footage_name()}-{width}x{height}-{bits_per_s}-{keyframe_every_s}s-{length_s}s.mp4"
    rate = ("-b:v", bits_per_s, "-maxrate", bits_per_s, "-bufsize", bits_per_s)
    return _encoded(name, 30 * keyframe_every_s, *inputs, *shape, "-t", length_s, *rate)


def _footage_path() -> Path | None:
    if named := os.environ.get("BENCH_VIDEO"):
        if not Path(named).is_file():
            sys.exit(f"BENCH_VIDEO names {named}, which is no file.")
        return Path(named)
    path = SHARED_MEDIA / _ROAD_FOOTAGE
    return path if path.exists() else None


@cache
def _footage_name() -> str:
    if (source := _footage_path()) is None:
        return "made"
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]


def _footage_arguments(width: int, height: int) -> tuple[tuple[object, ...], tuple[object, ...]]:
    """ffmpeg's input, and its output options."""
    if (source := _footage_path()) is None:
        return ("-f", "lavfi", "-i", f"testsrc2={width}x{height}:rate=30"), ("-map", "0:v")
    # Pictures are timed anew and not repeated, as a repeat would cost next to nothing to decode.
    size = f"scale={width}:{height}:force_original_aspect_ratio=increase,crop={width}:{height}"
    shape = ("-map", "0:v:0", "-vf", f"settb=1/30,setpts=N,{size},setsar=1", "-r", 30)
    return ("-stream_loop", -1, "-i", source), (*shape, "-map_metadata", -1)


def small(length_s: int, frames_per_s: int = 30) -> Path:
    """360p H.264 with a fragment each second, and no audio."""
    source = f"testsrc2=640x360:rate={frames_per_s}"
    name = f"360p{frames_per_s}-{length_s}s.mp4"
    return _encoded(name, frames_per_s, "-f", "lavfi", "-i", source, "-t", length_s, "-crf", 32)


def speech(length_s: int) -> Path:
    """AAC of espeak-ng reading a driver's log with hardly a pause, in fragments of 2 s."""
    path = FOLDER / f"speech-{length_s}s.mp4"
    if not path.exists():
        if not shutil.which("espeak-ng"):
            sys.exit("This benchmark needs the espeak-ng program, to make its speech.")
        FOLDER.mkdir(parents=True, exist_ok=True)
        spoken, draft = path.with_suffix(".wav"), path.with_suffix(".part")
        sentences = [" ".join(parts) for parts in product(_WHO, _DID, _WHERE)]
        text = " ".join(Random(1).choices(sentences, k=length_s // 3))
        voice = ["espeak-ng", "-v", "en-us", "-s", "150", "--stdin", "-w", str(spoken)]
        subprocess.run(voice, input=text.encode(), check=True)
        layout = ("-frag_duration", 2_000_000, "-movflags", "empty_moov+default_base_moof")
        command = ffmpeg_command("-i", spoken, "-t", length_s, *layout, "-f", "mp4", draft)
        subprocess.run(command, check=True)
        spoken.unlink()
        draft.rename(path)
    return path


def flickering(length_s: int) -> Path:
    """Tiny, with a fragment each second. It turns from black to white, or back, every 5 s."""
    source = "color=black:size=160x90:rate=2,negate=enable='mod(floor(t/5),2)'"
    return _encoded(f"flickering-{length_s}s.mp4", 2, "-f", "lavfi", "-i", source, "-t", length_s)


def _encoded(name: str, gop_frames: int, *arguments: object) -> Path:
    return made(
        name,
        *(*arguments, "-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"),
        *("-g", gop_frames, "-keyint_min", gop_frames, "-sc_threshold", 0),
        *_WITH_EDITS,
    )


def made(name: str, *arguments: object) -> Path:
    """What ffmpeg writes with these arguments. Benchmarks that run at once make it only once."""
    path = FOLDER / name
    FOLDER.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            draft = path.with_suffix(".part")
            subprocess.run(ffmpeg_command(*arguments, draft), check=True)
            draft.rename(path)
    return path


def init_and_fragments(path: Path) -> tuple[bytes, list[bytes]]:
    with open_recording(path) as recording:
        return recording.init_bytes, [each.data for each in recording.pieces if each.sample_count]

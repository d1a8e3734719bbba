"""The video that benchmarks use, made once by the ffmpeg program."""

import resource
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from random import Random

from fragline.client.recording import open_recording

FOLDER = Path(__file__).resolve().parents[1] / "build" / "bench"
LENGTH_S = 60
FRAGMENTED = ("-movflags", "frag_keyframe+empty_moov+default_base_moof+skip_trailer", "-f", "mp4")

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
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(ffmpeg_command(*arguments), check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s


def full_hd(keyframe_every_s: int) -> Path:
    """1080p30 H.264 at 8 Mb/s with B-frames, and AAC. Each fragment is one GOP."""
    return _encoded(
        f"1080p-keyframe-{keyframe_every_s}s.mp4",
        30 * keyframe_every_s,
        *("-f", "lavfi", "-i", "testsrc2=1920x1080:rate=30", "-f", "lavfi", "-i", "sine"),
        *("-t", LENGTH_S, "-b:v", "8M"),
    )


def full_hd_without_audio() -> Path:
    """With audio, which ends a little before the video, a window needs the next fragment too."""
    path = FOLDER / "1080p-video-only.mp4"
    if not path.exists():
        command = ffmpeg_command("-i", full_hd(1), "-an", "-c", "copy", *FRAGMENTED, path)
        subprocess.run(command, check=True)
    return path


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
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        command = ffmpeg_command(
            *(*arguments, "-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"),
            *("-g", gop_frames, "-keyint_min", gop_frames, "-sc_threshold", 0),
            *("-movflags", "frag_keyframe+delay_moov+default_base_moof", "-f", "mp4", draft),
        )
        subprocess.run(command, check=True)
        draft.rename(path)
    return path


def init_and_fragments(path: Path) -> tuple[bytes, list[bytes]]:
    with open_recording(path) as recording:
        return recording.init_bytes, [each.data for each in recording.pieces if each.sample_count]

"""Pictures on which a face stays recognisable, and CPU seconds, beside deface on the same clips.

A real head is placed on a plain picture, so its place is known without a detector. It has leaked
if its features keep over half of their detail. Each program runs once on each clip, with its
defaults, and its time includes its start.
"""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from bench.harness.media import SHARED_MEDIA
from bench.harness.placed_faces import Case, leaks, write_clip
from bench.peers.programs import PEERS

CASES = {
    "Upright": Case(),
    "One picture in ten": Case(shown_count=1, picture_count=40),
    "Two pictures in ten": Case(shown_count=2, picture_count=40),
    "Turned by 90°": Case(turns=1),
    "Turned by 180°": Case(turns=2),
    "Turned by 270°, one in ten": Case(turns=3, shown_count=1, picture_count=40),
    "A head of 32 px": Case(head_px=32),
    "A head of 16 px": Case(head_px=16),
    "1080p": Case(size=(1920, 1080), picture_count=50),
    "1080p, 90°, one in ten": Case(turns=1, shown_count=1, size=(1920, 1080), picture_count=50),
    "1080p, 90°, 48 px": Case(head_px=48, turns=1, size=(1920, 1080)),
}
DEFINITION = {
    "steps": {
        "faces": {"type": "detect_faces"},
        "copy": {"type": "redact_render", "needs": ["faces"], "with": {"kinds": ["face"]}},
    }
}
_HEAD_SOURCE = SHARED_MEDIA / "face-then-no-face-late-audio.mov"
_MODEL = SHARED_MEDIA.parent / "models/face_detection_yunet_2023mar.onnx"
_DEFACE = PEERS / "deface/bin/deface"


async def measure() -> None:
    if not (_DEFACE.exists() and _HEAD_SOURCE.exists()):
        print("Not measured: it needs deface and the collection of real media.")
        return
    print("| Clip | Fragline leaks | deface leaks | Fragline CPU s | deface CPU s |")
    print("|---|---|---|---|---|")
    for name, case in CASES.items():
        print(f"| {name} | {' | '.join(await asyncio.to_thread(_compare, case))} |", flush=True)


def _compare(case: Case) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, definition = folder / "in.mp4", folder / "definition.json"
        write_clip(case, _HEAD_SOURCE, source)
        definition.write_bytes(orjson.dumps(DEFINITION))
        command = (sys.executable, "-m", "fragline", "run", source, "--definition", definition)
        ours_s = _cpu_s(*command, "--out", folder)
        theirs_s = _cpu_s(_DEFACE, source, "--output", folder / "deface.mp4")
        # Where nothing was found there is no copy, and the source is all that one has.
        copies = [next(folder.glob("in-copy.mp4"), source), folder / "deface.mp4"]
        found = [leaks(case, source, copy) for copy in copies]
    return [*(f"{sum(each)} of {len(each)}" for each in found), f"{ours_s:.1f}", f"{theirs_s:.1f}"]


def _cpu_s(*command: str | Path) -> float:
    model = {"FRAGLINE_FACE_MODEL": str(_MODEL)} if _MODEL.exists() else {}
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True, env=os.environ | model)
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s)

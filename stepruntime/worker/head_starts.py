"""Decodes the beginning of a window that is still arriving, while a core is idle.

Only memory holds what is found. The window's task takes it if it comes to this worker, and decodes
the rest. If anything is amiss with a head start, the task does the whole window.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import bindparam, select

from fragline.definitions import Step
from fragline.definitions.step_types import STEP_TYPES
from fragline.errors import FraglineError
from fragline.outputs import MAX_ANNOTATIONS, Output, merge_outputs
from stepruntime.errors import StepError
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import Jpeg, KeepFrames, Models
from stepruntime.worker.file_jobs import run_on_files, video_job
from store.database import Reader, present
from store.database.schema import FileRow, files, runs, segments, steps
from store.errors import BlobMissingError
from store.files.model import boundary_by_ms, load_files, timeline_of
from store.runs.pipelines import definition_of_run
from store.runs.tasks import Claim
from store.store import Store

LOOK_S = 1.0

_LOOK_AGAIN_S = 0.1  # while a window is arriving
_FRESH_MS = 120_000  # since the upload last moved
_KEPT_S = 5.0  # for its task to be claimed, once it is arriving no longer
_LEAST_MS, _MOST_MS = 500, 4000  # in one job, which the window's task may have to wait for
_MOST_STEPS = 256
_MOST_BYTES = 32 << 20  # of all frames

_ARRIVING = (
    select(
        *steps.c["id", "key", "opened_ms"],
        *runs.c["id", "pipeline_id", "pipeline_version"],
        files.c.id,
    )
    .select_from(files)
    .join(runs, runs.c.file_id == files.c.id)
    .join(steps, steps.c.run_id == runs.c.id)
    .where(files.c.status == "receiving", files.c.advanced_at_ms > bindparam("since_ms"))
    .where(runs.c.status + "" == "running", runs.c.batch_id.is_(None))
    .where(steps.c.type.in_([name for name, it in STEP_TYPES.items() if it.is_divisible]))
    .where(steps.c.completed_at_ms.is_(None), steps.c.opened_ms < files.c.watermark_ms)
    .limit(_MOST_STEPS)
)
_KEYFRAME_SINCE = (
    select(segments.c.number)
    .filter_by(file_id=bindparam("file_id"), track_id=bindparam("track_id"))
    .where(segments.c.seek_time >= bindparam("tick"))
    .limit(1)
)


class _Window(NamedTuple):
    """One that is arriving, with the steps that will share its pass, by their ids."""

    file: FileRow
    core_start_ms: int
    steps: dict[str, Step]


@dataclass
class Part:
    """What one step has made of a window so far."""

    step: Step
    output: Output | None = None
    jpegs: list[Jpeg] = field(default_factory=list)

    def add(self, result: Output | StepError) -> bool:
        """Add the result of the next span, and return whether the whole is still of use."""
        if isinstance(result, StepError):
            return False
        merged = merge_outputs(filter(None, (self.output, result)), self.step.traits.metadata)
        self.output = present(merged)
        return len(self.output["annotations"]) <= MAX_ANNOTATIONS


@dataclass
class HeadStart:
    end_ms: int
    parts: dict[str, Part]  # by step id
    lateness: object
    seen_s: float = 0
    is_spoilt: bool = False
    decoding: asyncio.Lock = field(default_factory=asyncio.Lock)


class HeadStarts:
    def __init__(self, store: Store, pool: DecoderPool, models: Models) -> None:
        self._store = store
        self._pool = pool
        self._models = models
        self._heads: dict[
            tuple[str, int], HeadStart
        ] = {}  # by each step's id, and the core's start

    async def run(self, is_idle: Callable[[], bool]) -> None:
        """Make head starts for ever, in one worker at a time, as all would make the same."""

        async def keep_ahead() -> None:
            while True:
                now_ms, has_decoded = database.clock(), False
                windows = await database.read(_arriving, now_ms) if is_idle() else []
                heads, cutoff_s = [*map(self._head_of, windows)], time.monotonic() - _KEPT_S
                self._heads = {at: it for at, it in self._heads.items() if it.seen_s > cutoff_s}
                for window, head in zip(windows, heads, strict=True):
                    async with head.decoding:
                        has_decoded |= is_idle() and await self._extend(window, head)
                if not has_decoded:
                    await asyncio.sleep(_LOOK_AGAIN_S if windows else LOOK_S)

        database = self._store.database
        try:
            await database.exclusively("head-starts", keep_ahead)
        finally:
            self._heads.clear()

    async def take(self, claim: Claim) -> HeadStart | None:
        """Return what has been done of a claim, if it still holds, and for all of its steps."""
        heads = [self._heads.pop(task.lease[:2], None) for task in claim.tasks]
        if not (head := heads[0]) or any(each is not head for each in heads):
            return None
        async with head.decoding:
            (start_ms, end_ms), is_spoilt, head.is_spoilt = (
                claim.tasks[0].core,
                head.is_spoilt,
                True,
            )
        holds = not is_spoilt and head.lateness == _lateness_of(claim.file)
        return head if holds and start_ms < head.end_ms <= end_ms else None

    def _head_of(self, window: _Window) -> HeadStart:
        places = [(step_id, window.core_start_ms) for step_id in window.steps]
        if (head := self._heads.get(places[0])) is None or head.parts.keys() != window.steps.keys():
            parts = {step_id: Part(step) for step_id, step in window.steps.items()}
            head = HeadStart(window.core_start_ms, parts, _lateness_of(window.file))
            self._heads |= dict.fromkeys(places, head)
        head.seen_s = time.monotonic()
        return head

    async def _extend(self, window: _Window, head: HeadStart) -> bool:
        """Decode some more of a window, and return whether there was any."""
        parts, store = [*head.parts.values()], self._store
        if head.is_spoilt or self._byte_count >= _MOST_BYTES:
            return False

        async def keep(message: object) -> None:
            if isinstance(message, KeepFrames):
                parts[message.step_number].jpegs += message.jpegs

        if not (end_ms := await store.database.read_inline(_next_end_ms, window, head.end_ms)):
            return False
        head.is_spoilt = True  # unless all goes well
        with suppress(FraglineError, BlobMissingError):  # the task will say what is wrong
            asked = (window.file, [part.step for part in parts], (head.end_ms, end_ms))
            if job := await video_job(store, self._models, *asked):
                results = await run_on_files(self._pool, store, job, keep)
                head.is_spoilt = not all(map(Part.add, parts, results))
                head.end_ms = end_ms
        return True

    @property
    def _byte_count(self) -> int:
        parts = (head.parts[step_id] for (step_id, _), head in self._heads.items())
        return sum(len(jpeg.data) for part in parts for jpeg in part.jpegs)


def _lateness_of(file: FileRow) -> object:
    """Return what changes when samples come for a time that had passed."""
    return file.late_count, [each for each in file.warnings if each["code"] == "late_samples"]


def _arriving(reader: Reader, now_ms: int) -> list[_Window]:
    rows = reader.all(
        tuple[str, str, int, str, str, int, str], _ARRIVING, since_ms=now_ms - _FRESH_MS
    )
    shared = defaultdict[tuple[str, int, str, object], dict[str, Step]](dict)
    for step_id, key, opened_ms, run_id, pipeline_id, version, file_id in rows:
        specs = definition_of_run(reader, run_id, pipeline_id, version).steps
        if _gains(specs[key], specs.values()):
            shared[file_id, opened_ms, run_id, specs[key].shape][step_id] = specs[key]
    found = load_files(reader, {file_id for file_id, *_ in shared})
    return [_Window(found[file_id], at_ms, its) for (file_id, at_ms, *_), its in shared.items()]


def _gains(step: Step, others: Iterable[Step]) -> bool:
    """Return whether each window is sure to run, in a pass that no other step needs whole."""
    sharing = (it for it in others if it.traits.runner == "shared_decode" and not it.needs)
    is_needed_whole = any(it.shape == step.shape and not it.traits.is_divisible for it in sharing)
    return step.shape is not None and not step.needs and not is_needed_whole


def _next_end_ms(reader: Reader, window: _Window, done_ms: int) -> int | None:
    """Return the boundary up to which to go on, if enough has come to be worth a job."""
    file, specs = window.file, window.steps.values()
    timeline, window_ms = timeline_of(file), present(next(iter(specs)).shape).window_ms
    video = next((track for track in timeline.tracks.values() if track.kind == "video"), None)
    if video is None or video.is_stalled:
        return None
    reached_ms = timeline.reached_ms(("video",))
    if reached_ms >= window.core_start_ms + window_ms:  # its task is on its way
        return None
    # A keyframe just past a span may stand in for its last frame.
    usable_ms = int(reached_ms) - max(step.options.get("snap_ms", 0) for step in specs)
    if usable_ms < done_ms + _LEAST_MS:
        return None
    # Without a new keyframe, the same pictures would be decoded again and again.
    tick = timeline.clock(video.id).last_tick_by(done_ms - 1)
    if not reader.exists(_KEYFRAME_SINCE, file_id=file.id, track_id=video.id, tick=tick):
        return None
    limits_ms = (min(usable_ms, done_ms + _MOST_MS), usable_ms)
    ends_ms = (boundary_by_ms(reader, file.id, limit_ms) for limit_ms in limits_ms)
    return next((end_ms for end_ms in ends_ms if end_ms > done_ms), None)

"""What a seed draws: a pipeline, uploads, how each piece of work behaves, and what goes wrong.

Each kind of fault is off for about half of the seeds, so that no kind hides another.
"""

import io
import random
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from itertools import product
from typing import NamedTuple

import av

from tests.support import boxes
from tests.support.boxes import AUDIO, VIDEO
from tests.support.media import clip

DECODED = ("detect_scenes", "sample_frames")
_TYPES = (*DECODED, *["endpoint"] * 4, "filter", "filter", "join", "join", "review", "probe")
_STALLING_UNIT_MS = 16_000  # three such fragments without sound stall it


@dataclass
class PlannedStep:
    key: str
    type: str
    needs: list[str]
    shape: tuple[int, int] | None = None  # window_ms, overlap_ms
    continues: bool = False
    is_ordered: bool = False
    endpoint: int = 0
    max_concurrency: int = 8
    judged: tuple[str, str] | None = None  # a filter's namespace, and what it asks of it
    decision: str = ""  # a reviewer's, or what follows when the review is left to expire
    is_left_to_expire: bool = False


@dataclass
class PlannedFile:
    fragments: list[dict[int, tuple[int, int]]]  # by track, the span that each holds
    has_late_audio: bool
    form: str = "fragments"  # or the format of a recording with those groups of pictures

    @property
    def bodies(self):
        return [
            boxes.fragment(*(_run(track, *span) for track, span in spans.items()))
            for spans in self.fragments
        ]

    @property
    def recording(self):
        return _recording(self.form, tuple(spans[VIDEO] for spans in self.fragments))

    @property
    def duration_ms(self):
        return self.fragments[-1][VIDEO][1]


@cache
def _recording(form, spans_ms):
    """Two pictures in each span, and no sound."""
    with av.open(io.BytesIO(clip(1, audio=False, movflags=""))) as source:
        samples = [bytes(each) for each in source.demux()][:2]
        with av.open(out := io.BytesIO(), "w", form) as target:
            stream = target.add_stream_from_template(source.streams[0])
            for (start_ms, end_ms), number in product(spans_ms, (0, 1)):
                packet, step_ms = av.Packet(samples[number]), (end_ms - start_ms) // 2
                packet.stream, packet.time_base = stream, Fraction(1, 1000)
                packet.pts = packet.dts = start_ms + number * step_ms
                packet.duration, packet.is_keyframe = step_ms, number == 0
                target.mux(packet)
    return out.getvalue()


def _run(track, start_ms, end_ms):
    return boxes.run(track, start_ms, end_ms - start_ms, min(2000, (end_ms - start_ms) // 2))


class Conduct(NamedTuple):
    """Of the work on one window."""

    bad_attempts: int  # which fail in a way that is worth another
    is_doomed: bool  # the attempt after those fails for good


@dataclass
class Faults:
    """Chances are for each commit, call or event, until the calm."""

    calm_at_s: float
    blow_count: int  # of crashes, pauses and restarts, at most
    crash: float
    pause: float
    restart: float
    store_failure: float
    false_failure: float  # it happened, and is reported as failed
    lost_event: float
    late_event: float
    repeated_event: float
    lost_answer: float
    slow_work: float
    stuck_result: float  # on its way to the database
    power_cut: float  # for each sync too


@dataclass
class Plan:
    seed: int
    steps: list[PlannedStep]
    files: list[PlannedFile]
    run_files: list[int]  # the file of each run
    max_in_flight: int | None  # if the runs are a batch
    endpoint_limits: list[int]
    process_count: int
    decoder_slots: int
    has_webhook: bool
    interruptions: list[str]  # what users do meanwhile
    faults: Faults
    bad_share: float
    doomed_share: float
    by_key: dict[str, PlannedStep] = field(init=False, repr=False)

    def __post_init__(self):
        self.by_key = {step.key: step for step in self.steps}

    def conduct(self, step, core_start_ms):
        rng = random.Random(f"{self.seed} {step.key} {core_start_ms}")
        # Where a failed window is part of the result, faults must have attempts left to spoil.
        bad_attempts = rng.randint(1, 1 if step.continues else 3)
        doomed_share = self.doomed_share * (4 if step.continues else 1)
        return Conduct(bad_attempts * (rng.random() < self.bad_share), rng.random() < doomed_share)

    def definition(self, endpoint_ids):
        return {"steps": {step.key: _as_json(step, endpoint_ids) for step in self.steps}}


def draw_plan(seed):
    rng = random.Random(seed)

    def sometimes(chance):
        return rng.choice((0, chance * rng.uniform(0.3, 1)))

    may_stall = rng.random() < 0.15
    unit_ms = _STALLING_UNIT_MS if may_stall else 1000
    files = [_draw_file(rng, unit_ms, may_stall) for _ in range(rng.choice((1, 1, 1, 2)))]
    for number, file in enumerate(() if may_stall else files):
        file.form = random.Random(f"{seed} {number}").choice((*["fragments"] * 4, "mp4", "mpegts"))
        if file.form != "fragments":
            file.fragments = [{VIDEO: spans[VIDEO]} for spans in file.fragments]
    is_batch = rng.random() < (0.6 if len(files) > 1 else 0.1)
    steps = []
    for _ in range(rng.choice((1, 2, 2, 3, 3, 4, 5, 7))):
        steps.append(_draw_step(rng, steps, unit_ms))
    for step in steps:
        is_drawn = random.Random(f"{seed} {step.key} order").random() < 0.4
        step.is_ordered = step.type == "endpoint" and is_drawn
    return Plan(
        seed,
        steps,
        files,
        run_files=[*range(len(files)), *[0] * (not is_batch and rng.random() < 0.15)],
        max_in_flight=rng.choice((1, 1, 2)) if is_batch else None,
        endpoint_limits=[rng.choice((1, 2, 8)) for _ in range(2)],
        process_count=rng.choice((1, 2)),
        decoder_slots=rng.choice((1, 2)),
        has_webhook=rng.random() < 0.1,
        interruptions=rng.choices(("cancel", "retry", "delete"), (5, 2, 1), k=rng.randint(0, 2)),
        faults=Faults(
            calm_at_s=rng.choice((10, 30, 60)),
            blow_count=rng.randint(1, 5),
            crash=sometimes(0.08),
            pause=sometimes(0.1),
            restart=sometimes(0.04),
            store_failure=sometimes(0.08),
            false_failure=sometimes(0.12),
            lost_event=sometimes(0.6),
            late_event=sometimes(0.4),
            repeated_event=sometimes(0.3),
            lost_answer=sometimes(0.25),
            slow_work=sometimes(0.25),
            stuck_result=sometimes(0.7),
            power_cut=random.Random(f"{seed} power").choice((0, 0, 0.01, 0.04)),
        ),
        bad_share=sometimes(0.5),
        doomed_share=sometimes(0.1),
    )


def _draw_file(rng, unit_ms, may_stall):
    is_late = may_stall and rng.random() < 0.8
    count = rng.randint(5, 6) if is_late else rng.randint(1, 5)
    lag_ms = 0 if may_stall else rng.choice((0, 0, 100))  # as B-frames leave the sound behind
    fragments, video_ms, audio_ms = [], 0, 0
    for number in range(count):
        start_ms, video_ms = video_ms, video_ms + unit_ms * (1 if may_stall else rng.randint(1, 2))
        fragments.append({VIDEO: (start_ms, video_ms)})
        if not (is_late and 1 <= number <= 3):
            fragments[-1][AUDIO], audio_ms = (audio_ms, video_ms - lag_ms), video_ms - lag_ms
    return PlannedFile(fragments, is_late)


def _draw_step(rng, earlier, unit_ms):
    kind = rng.choice(_TYPES if earlier else (*DECODED, "endpoint", "endpoint"))
    least = 1 if kind in ("filter", "join", "review") else 0
    need_count = min(len(earlier), 2 if kind == "join" else max(least, rng.choice((0, 1, 1, 2))))
    needs = sorted(each.key for each in rng.sample(earlier[-3:], need_count))
    step = PlannedStep(f"{kind[:4]}{len(earlier)}", kind, needs)
    if kind not in ("review", "probe") and rng.random() < 0.7:
        window_ms = unit_ms * rng.choice((1, 2, 2, 3))
        step.shape = (window_ms, rng.choice((0, window_ms // 2)))
        step.continues = rng.random() < 0.3
    if kind == "endpoint":
        step.endpoint, step.max_concurrency = rng.choice((0, 0, 1)), rng.choice((1, 2, 8))
    if kind == "filter":
        step.judged = (rng.choice(needs), rng.choice(("level", "annotations")))
        if next(each for each in earlier if each.key == step.judged[0]).type in ("filter", "join"):
            step.needs, step.judged = sorted({*needs, earlier[0].key}), (earlier[0].key, "level")
    if kind == "review":
        step.is_left_to_expire = rng.random() < 0.25
        endings = ("fail",) if step.is_left_to_expire else ("correct",)
        step.decision = rng.choice(("approve", "reject", *endings))
    return step


def _as_json(step, endpoint_ids):
    form = {"type": step.type, "needs": step.needs}
    if step.shape:
        form["granularity"] = {"mode": "segment", "window_ms": step.shape[0]}
        form["granularity"]["overlap_ms"] = step.shape[1]
        form["on_window_error"] = "continue" if step.continues else "fail"
    if step.type == "endpoint":
        endpoint_id = endpoint_ids[step.endpoint]
        form["with"] = {"endpoint_id": endpoint_id, "max_concurrency": step.max_concurrency}
        form["ordered"] = step.is_ordered
    if step.is_left_to_expire:
        form["with"] = {"expires_after_ms": 60_000, "on_expiry": step.decision}
    match step.judged:
        case (namespace, "level"):
            form["when"] = {"path": f"{namespace}.metadata.level", "op": "gte", "value": 1}
        case (namespace, "annotations"):
            form["when"] = {"path": f"{namespace}.annotations", "op": "non_empty"}
    return form

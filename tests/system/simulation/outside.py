"""What stands in for decoder processes and for users' services. They behave as the plan says."""

import asyncio
import contextvars

import orjson

from fragline.errors import Refusal
from fragline.timeline import Timeline
from stepruntime.errors import StepError
from stepruntime.outbound.signed_requests import Answer, NoAnswerError
from stepruntime.process.protocol import Done, Jpeg, KeepFrames, WantSegments
from stepruntime.worker.dispatch import run_claim
from store.access.tokens import CallbackTokens
from store.runs import endpoint_calls, endpoint_outputs
from store.runs.tasks import Outcome, Report
from tests.support.boxes import VIDEO
from tests.system.simulation.model import covered_ms, result_of_work, state_left
from tests.system.simulation.world import PROCESS, SECRET_KEY

CALLBACK_TIMEOUT_MS = 20_000
WEBHOOK_URL = "http://webhook"

_CLAIM = contextvars.ContextVar("claim")


def _with_attempt(output, attempt):
    """So that a result shows which attempt made it."""
    return output | {"metadata": output["metadata"] | {"attempt": attempt}}


async def _take_time(world):
    is_slow = world.happens(world.faults.slow_work)
    await asyncio.sleep(world.rng.uniform(0, 25 if is_slow else 2))


async def run_claim_in_view(attempt):
    _CLAIM.set(attempt.claim)
    return await run_claim(attempt)


class Decoders:
    """In place of a worker's pool. It reads which media is stored, and decodes none."""

    def __init__(self):
        self._process = PROCESS.get()
        self._busy_count = 0

    async def warm_up(self):
        """It has no processes."""

    close = warm_up

    async def run(self, job, answer):
        world = self._process.world
        self._busy_count += 1
        slot_count = world.plan.decoder_slots
        most_count = slot_count + max(slot_count, 2)  # with the spares for live windows
        world.expect(self._busy_count <= most_count, "A worker keeps to its slots.")
        try:
            numbers = job.video.segments
            found = await answer(
                WantSegments(job.video.file_id, job.video.track.id, numbers.start, numbers.stop)
            )
            to_ms = job.video.clock.to_ms
            spans = [(to_ms(it.decode_time), to_ms(it.decode_time + it.duration)) for it in found]
            await _take_time(world)
            tasks, media_ms = enumerate(_CLAIM.get().tasks), covered_ms(spans, *job.core)
            return Done([await self._result(*each, media_ms, answer) for each in tasks])
        finally:
            self._busy_count -= 1

    async def _result(self, number, task, media_ms, answer):
        plan, (_, core_start_ms, attempt) = self._process.world.plan, task.lease
        conduct = plan.conduct(plan.by_key[task.step.key], core_start_ms)
        if task.step.type == "sample_frames":
            await answer(KeepFrames(number, [Jpeg([core_start_ms], core_start_ms, b"jpeg")]))
        if attempt <= conduct.bad_attempts:
            return StepError("decoder_killed", f"In attempt {attempt}", may_retry=True)
        if conduct.is_doomed:
            return StepError("doomed", "As planned.")
        return _with_attempt(result_of_work(task.step.key, *task.core, media_ms, {}), attempt)


class Services:
    """In place of outgoing HTTP: every endpoint, and the webhook's receiver."""

    def __init__(self, world):
        self.heard = set()  # by the webhook: each run's id and event's sequence
        self._world = world
        self._in_flight = []

    async def post(self, url, _credentials, message_id, body, *_limits):
        world, process = self._world, PROCESS.get()
        await process.lag()
        try:
            if url != WEBHOOK_URL:
                return await self._serve(process, message_id, orjson.loads(body))
            if world.happens(world.faults.lost_answer):
                return Answer(503, b"", 0)
            data = orjson.loads(body)["data"]
            self.heard.add((data["run_id"], data["sequence"]))
            return Answer(200, b"", 0)
        finally:
            await process.lag()

    async def _serve(self, process, message_id, request):
        world, step = self._world, self._world.plan.by_key[request["step_key"]]
        window = request["window"] or {"start_ms": 0, "end_ms": request["file"]["duration_ms"]}
        place = [request["step_run_id"], request["attempt"], window.get("index")]
        key = ":".join(str(part) for part in place if part is not None)
        world.expect(message_id == key, "A request's key names its step, attempt and window.")
        world.note(f"{process.name} calls {step.key} {window} in attempt {request['attempt']}")
        self._in_flight.append(entry := (process, step.endpoint, request["step_run_id"]))
        self._check_limits(step, request["step_run_id"])
        try:
            return await self._answer(step, window, request)
        finally:
            self._in_flight.remove(entry)

    def _check_limits(self, step, step_id):
        # A process that was paused past its lease cannot know that its slots were given away.
        counted = [each for each in self._in_flight if not each[0].was_paused]
        of_endpoint = sum(endpoint == step.endpoint for _, endpoint, _ in counted)
        of_step = sum(each == step_id for *_, each in counted)
        world = self._world
        world.expect(
            of_endpoint <= world.plan.endpoint_limits[step.endpoint]
            and of_step <= step.max_concurrency,
            "Limits on concurrency hold.",
        )

    async def _answer(self, step, window, request):
        world, attempt, span = (
            self._world,
            request["attempt"],
            (window["start_ms"], window["end_ms"]),
        )
        conduct = world.plan.conduct(step, span[0] + window.get("overlap_ms", 0))
        query = "SELECT decode_time, decode_time + duration FROM segments WHERE file_id = ?"
        file_id = request["file"]["id"]
        ((dumped,),) = world.disk.rows("SELECT timeline FROM files WHERE id = ?", file_id)
        to_ms = Timeline.load(dumped).clock(VIDEO).to_ms if dumped else int  # alike for each track
        spans = [tuple(map(to_ms, row)) for row in world.disk.rows(query, file_id)]
        media_ms = covered_ms(spans, *span)
        output = result_of_work(step.key, *span, media_ms, request["metadata"], request["state"])
        output = _with_attempt(output, attempt) | (state_left(output) if step.is_ordered else {})
        world.counts["ordered calls"] += step.is_ordered
        if world.happens(world.faults.lost_answer):
            return self._turn_away()
        if attempt <= conduct.bad_attempts:
            return await self._misbehave(request, output)
        # The last attempt is answered directly, as no fault can spoil that.
        if attempt % 3 and world.rng.random() < 0.4:
            doom = Report(Outcome.FAILED, error={"code": "doomed", "message": "As planned."})
            self._call_back_later(request, doom if conduct.is_doomed else output, 0, 3)
            await asyncio.sleep(world.rng.uniform(0, 0.5))  # its callback may come first
            return Answer(202, b"", 0)
        await _take_time(world)
        return Answer(400 if conduct.is_doomed else 200, orjson.dumps(output), 0)

    def _turn_away(self):
        """An outage, which costs no attempt."""
        rng = self._world.rng
        self._world.counts["outages"] += 1
        if rng.random() < 0.3:
            raise NoAnswerError("unreachable", "As planned.")
        return Answer(rng.choice((429, 502, 503, 504)), b"", rng.choice((0, 3000)))

    async def _misbehave(self, request, output):
        rng = self._world.rng
        match rng.choice(("refuse", "break off", "fail later", "miss the deadline")):
            case "refuse":
                return Answer(500, b"", rng.choice((0, 3000)))
            case "break off":  # and works on, to call back in an attempt that is over
                self._call_back_later(request, output, 1, 6, is_planned=False)
                raise NoAnswerError("timeout", "As planned.")
            case "fail later":
                error = {"code": "busy", "message": "As planned."}
                self._call_back_later(request, Report(Outcome.MAY_RETRY, error=error), 0, 3)
            case "miss the deadline":
                after_s = CALLBACK_TIMEOUT_MS / 1000
                self._call_back_later(request, output, after_s, after_s + 6, is_planned=False)
        return Answer(202, b"", 0)

    def _call_back_later(self, request, told, least_s, most_s, is_planned=True):
        """One that is not planned may still be in time, if the attempt was delivered again."""
        world = self._world
        lease = CallbackTokens(SECRET_KEY).check(request["callback"]["url"].rpartition("/")[2])
        conduct = world.plan.conduct(world.plan.by_key[request["step_key"]], lease.core_start_ms)

        async def post(process):
            database = process.store.database
            task = await database.read_inline(endpoint_calls.task_of, lease)
            is_report = told is None or isinstance(told, Report)
            report = told if is_report else endpoint_outputs.report_of_output(told, task)[0]
            await database.write(endpoint_calls.call_back, lease, report)

        async def call_back():
            await asyncio.sleep(world.rng.uniform(least_s, most_s))
            try:
                await world.ask(post)
                world.counts["callbacks"] += 1
            except Refusal as refusal:
                world.counts["late callbacks"] += 1
                world.expect(refusal.code == "step_not_waiting", "A late callback is told so.")

        if is_planned or not conduct.is_doomed:
            world.loop.create_task(call_back(), context=contextvars.Context())

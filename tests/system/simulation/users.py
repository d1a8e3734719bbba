"""Cameras, operators and reviewers. Each notes what was acknowledged to it."""

import asyncio
import hashlib
from contextlib import contextmanager
from functools import partial

from fragline.definitions import parse_definition
from fragline.errors import Refusal
from ingest.byte_stream.resumable import ResumableIntake, receive_index
from ingest.fragments.body import Spool
from scheduler.control import delete, retry
from scheduler.control.cancel import cancel_run
from scheduler.control.reviews import Decision, decide
from scheduler.run.advance import advance_run
from store.access import keys
from store.access.audit import Actor
from store.access.vault import Credentials, Vault
from store.custody.purge import purge
from store.database import Transaction, now_ms
from store.events.table import ROUTES
from store.files import byte_streams, new_files
from store.files.model import check_usable, load_file
from store.ids import new_id
from store.runs import batches, endpoints, pipelines
from store.runs.model import RunRequest, create_run
from store.webhooks.model import create_webhook
from tests.support import boxes
from tests.support.media import late_moov
from tests.system.simulation.model import CORRECTION
from tests.system.simulation.outside import CALLBACK_TIMEOUT_MS, WEBHOOK_URL
from tests.system.simulation.world import RETRY_BASE_MS, SECRET_KEY

INIT = boxes.init()
ACTOR = Actor("operator")


@contextmanager
def _may_be_refused(code, is_expected=lambda: True):
    try:
        yield
    except Refusal as refusal:
        if refusal.code != code or not is_expected():
            raise


async def _chunks(body):
    yield body


class Users:
    def __init__(self, world, checks):
        self._world, self._plan, self._checks = world, world.plan, checks
        first = Transaction(world.disk.link, now_ms(), ROUTES)
        self._org_id, self._pipeline_id = self._set_up(first)

    def _set_up(self, tx):
        org_id, plan = keys.create_key(tx, "default", None)[0].org_id, self._plan
        vault, credentials = Vault(SECRET_KEY), Credentials("", {})
        endpoint_ids = [new_id() for _ in plan.endpoint_limits]
        for each, limit in zip(endpoint_ids, plan.endpoint_limits, strict=True):
            place = {"id": each, "url": "", "sealed": vault.seal(each, credentials)}
            times = {"timeout_ms": 30_000, "callback_timeout_ms": CALLBACK_TIMEOUT_MS}
            columns = place | times | {"header_names": [], "max_concurrency": limit}
            endpoints.create_endpoint(tx, org_id, columns)
        if plan.has_webhook:
            sealed, topics = vault.seal(each := new_id(), credentials), ["pipeline_run.*"]
            create_webhook(tx, org_id, each, WEBHOOK_URL, topics, sealed)
        definition = parse_definition(plan.definition(endpoint_ids))
        return org_id, pipelines.create_pipeline(tx, org_id, "drawn", definition).id

    async def play(self):
        """Until every run has ended in the calm, or was deleted."""
        world = self._world
        for number in range(len(self._plan.files)):
            new = new_files.NewFile(str(number))
            file, _ = await world.write(new_files.create_file, self._org_id, new, str(number))
            self._checks.file_ids.append(file.id)
        reviewer = asyncio.create_task(self._review())
        await asyncio.gather(
            *map(self._upload, self._checks.file_ids, self._plan.files), self._operate()
        )
        await self._until_runs_end()
        if self._unfinished_run_ids():
            await asyncio.sleep(self._plan.faults.calm_at_s - world.loop.time())
            await self._until_runs_end()  # a retry that was given up may have counted since
        while run_ids := self._unfinished_run_ids():
            for run_id in run_ids:
                await self._retry(run_id)
            await self._until_runs_end()
        if reviewer.done():
            reviewer.result()

    def _unfinished_run_ids(self):
        query = """
            SELECT runs.id FROM runs JOIN files ON files.id = file_id
            WHERE files.status <> 'deleted' AND runs.status IN ('failed', 'cancelled')"""
        found = [row["id"] for row in self._world.disk.rows(query)]
        return [each for each in found if not self._checks.has_failed_as_planned(each)]

    async def _until_runs_end(self):
        query = "SELECT 1 FROM runs WHERE completed_at_ms IS NULL"
        query += " UNION SELECT 1 FROM batches WHERE completed_at_ms IS NULL"
        query += " UNION SELECT 1 FROM deliveries WHERE due_ms IS NOT NULL"
        query += " UNION SELECT 1 FROM files WHERE status IN ('receiving', 'processing')"
        while self._world.disk.rows(query):  # noqa: ASYNC110
            await asyncio.sleep(1)

    async def _upload_bytes(self, file_id, file):
        """As the uploader does: an index first, pieces from the server's offset, and the length."""
        world, data = self._world, file.recording
        moov_at = late_moov(data) if file.form == "mp4" else None

        async def send_index(process):
            found = await process.store.database.read(load_file, file_id)
            moov, spool = data[moov_at:], Spool(world.folder)
            told = (moov_at, hashlib.sha256(moov).hexdigest(), _chunks(moov))
            await receive_index(process.store, spool, found, *told)

        async def send(count, process):
            found = check_usable(await process.store.database.read(load_file, file_id))
            if not byte_streams.is_open(found):
                return found
            at, spool = found.received_bytes, Spool(world.folder)
            piece = data[at : moov_at if moov_at and at <= moov_at else None][:count]
            total_bytes = len(data) if at == len(data) else None
            with ResumableIntake(process.store, spool, found, total_bytes) as intake:
                return await intake.receive(at, _chunks(piece))

        with self._unless_deleted(file_id):
            if moov_at:
                await world.ask(send_index)
            is_open, pace_s = True, world.rng.choice((0.05, 2))
            while is_open:
                await asyncio.sleep(world.rng.uniform(0, pace_s))
                # A request that was given up may yet count, and so refuse the next.
                with _may_be_refused("offset_mismatch"), _may_be_refused("file_sealed"):
                    told = await world.ask(partial(send, world.rng.randint(1, len(data) // 2)))
                    self._checks.acknowledged(file_id, data[: told.received_bytes], told)
                    is_open = byte_streams.is_open(told)
            world.counts[file.form] += 1

    async def _upload(self, file_id, file):
        if file.form != "fragments":
            return await self._upload_bytes(file_id, file)
        world, bodies, acknowledged = self._world, file.bodies, 0

        async def send(number, after_s):
            await asyncio.sleep(after_s)
            about = (self._org_id, file_id, number, hashlib.sha256(bodies[number]).hexdigest())
            receipt = await world.ask(
                lambda p: p.receiver.put_fragment(*about, None, _chunks(bodies[number]))
            )
            self._checks.acknowledged(file_id, bodies[: receipt.next_fragment], receipt)
            return receipt.next_fragment

        with self._unless_deleted(file_id):
            init = (self._org_id, file_id, hashlib.sha256(INIT).hexdigest())
            await world.ask(lambda p: p.receiver.put_init(*init, _chunks(INIT)))
            in_flight, pace_s = world.rng.choice((1, 1, 3)), world.rng.choice((0.05, 2))
            while acknowledged < len(bodies):
                numbers = range(acknowledged, min(acknowledged + in_flight, len(bodies)))
                sends = [send(number, world.rng.uniform(0, pace_s)) for number in numbers]
                acknowledged = max(await asyncio.gather(*sends))
            await asyncio.sleep(world.rng.uniform(0, pace_s))
            await world.ask(lambda p: p.receiver.seal(self._org_id, file_id, len(bodies), ()))
            self._checks.sealed(file_id)
        return None

    def _unless_deleted(self, file_id):
        return _may_be_refused("file_deleted", lambda: file_id in self._checks.asked_to_delete)

    async def _operate(self):
        world, plan, file_ids = self._world, self._plan, self._checks.file_ids
        await asyncio.sleep(world.rng.choice((0, 0, 0, 4)))
        if plan.max_in_flight:
            entries = [(each, None) for each in file_ids]
            request = batches.BatchRequest(self._pipeline_id, None, entries, plan.max_in_flight)
            await world.write(batches.create_batch, self._org_id, request, "batch")
        for number, file_number in enumerate(() if plan.max_in_flight else plan.run_files):
            request = RunRequest(self._pipeline_id, None, file_ids[file_number], None)
            await world.write(create_run, self._org_id, request, str(number))
        made = world.disk.rows("SELECT id, file_id FROM runs ORDER BY id")
        for interruption in plan.interruptions:
            await self._until_a_bad_moment()
            run_id, file_id = world.rng.choice(made)
            world.counts[interruption] += 1
            if interruption == "delete":
                self._checks.asked_to_delete.add(file_id)
                await world.ask(partial(self._delete, file_id))
                continue
            if interruption == "cancel":
                with _may_be_refused("run_not_cancellable"):
                    await world.write(cancel_run, self._org_id, run_id)
                await asyncio.sleep(world.rng.choice((0, 0, 2)))
            with self._unless_deleted(file_id):
                await self._retry(run_id)

    async def _delete(self, file_id, process):
        asked = (delete.delete_file, self._org_id, file_id, ACTOR)
        await purge(process.store, await process.store.database.write(*asked))

    async def _until_a_bad_moment(self):
        """Mostly, one at which some work is in hand."""
        world, query = (
            self._world,
            "SELECT 1 FROM tasks WHERE status = 'running' AND outcome IS NULL",
        )
        await asyncio.sleep(world.rng.uniform(0, 3))
        for _ in range(world.rng.choice((0, 60, 60))):
            if world.disk.rows(query):
                return
            await asyncio.sleep(0.1)

    async def _retry(self, run_id):
        with _may_be_refused("run_not_retryable"):  # as it is to a repeat
            await self._world.write(retry.retry_run, self._org_id, run_id)

    async def _review(self):
        query = "SELECT id, step_key FROM reviews WHERE status = 'pending' ORDER BY id"
        while True:
            await asyncio.sleep(self._world.rng.uniform(0, 3))
            for review_id, key in self._world.disk.rows(query):
                if not (step := self._plan.by_key[key]).is_left_to_expire:
                    with _may_be_refused("review_not_pending"):
                        await self._decide(review_id, step.decision)

    async def _decide(self, review_id, planned):
        status = "rejected" if planned == "reject" else "approved"
        decision = Decision(status, "reviewer", None, [CORRECTION] * (planned == "correct"))

        def decide_and_advance(tx):
            advance_run(
                tx, decide(tx, self._org_id, review_id, decision, ACTOR).run_id, RETRY_BASE_MS
            )

        await self._world.write(decide_and_advance)
        self._checks.decisions[review_id] = status

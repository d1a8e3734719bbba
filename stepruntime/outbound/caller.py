"""Claims endpoints' tasks and makes their requests, on the event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter

from fragline.errors import Refusal
from stepruntime.outbound.signed_requests import Answer, NoAnswerError, Outgoing
from stepruntime.steps import endpoint
from stepruntime.worker import step_request
from stepruntime.worker.leases import LeasedJobs
from stepruntime.worker.loop import GRACE_S
from store.access.tokens import CallbackTokens, MediaTokens
from store.access.vault import SecretUnreadableError, Vault
from store.database import Database
from store.database.write_batcher import WriteBatcher
from store.errors import StoreUnavailableError
from store.loops import keep_running
from store.monitoring.log_fields import logging_about
from store.monitoring.metrics import STEP_SECONDS
from store.runs import endpoint_calls, endpoint_outputs
from store.runs.endpoint_calls import EndedCall, EndpointCall
from store.runs.endpoints import archived_error
from store.runs.tasks import CALLS_SIGNAL, Outcome, Report

log = logging.getLogger(__name__)

_PAUSE_AFTER_OUTAGE_S = 1.0
_HANDED_BACK = Report(Outcome.HANDED_BACK)
_OF_NO_ANSWER = {
    "unreachable": Outcome.UNAVAILABLE,
    "timeout": Outcome.MAY_RETRY,
    "not_allowed": Outcome.FAILED,
}


@dataclass
class Caller:
    database: Database
    outgoing: Outgoing
    secret_key: bytes
    api_url: Callable[[], Awaitable[str]]
    max_calls: int
    lease_ms: int

    def __post_init__(self) -> None:
        self._credentials = lru_cache(maxsize=256)(Vault(self.secret_key).open)
        self._tokens = (MediaTokens(self.secret_key), CallbackTokens(self.secret_key))
        self._jobs = LeasedJobs[EndpointCall](
            partial(self.database.signals.wake_here, [CALLS_SIGNAL])
        )
        self._endings = WriteBatcher[EndedCall, None](
            self.database, endpoint_calls.finish, attrgetter("task_key")
        )
        self._requests: dict[str, asyncio.Task[Report | None]] = {}  # by slot

    async def run(self) -> None:
        """Call endpoints until cancelled, and then finish or hand back the requests in hand."""
        signals = self.database.signals
        keep = partial(self._jobs.keep_leases, signals, self.lease_ms, self._stop_lost)
        keeper = asyncio.create_task(keep_running("The renewal of slots", keep))
        try:
            await keep_running("The caller of endpoints", self._claim_for_ever)
        finally:
            await self._jobs.wind_down(
                GRACE_S, lambda call: self._endings.write(EndedCall(call, _HANDED_BACK))
            )
            keeper.cancel()
            await asyncio.wait([keeper])

    async def _claim_for_ever(self) -> None:
        with self.database.signals.watch(CALLS_SIGNAL) as watch:
            while True:
                held = self._jobs.running.values()
                room = self.max_calls - len(held)
                backlog_room = endpoint_calls.backlog_limit(self.max_calls) - sum(
                    c.is_backlog for c in held
                )
                wanted = (room, backlog_room, self.lease_ms)
                claimed = await self.database.write(endpoint_calls.claim, *wanted) if room else []
                for call in claimed:
                    ids = {"file_id": call.file.id, "run_id": call.task.run_id}
                    with logging_about(**ids, step_key=call.task.key):
                        self._jobs.start(call, self._work_on(call))
                if not claimed:
                    await watch.wait()

    async def _work_on(self, call: EndpointCall) -> None:
        request = self._requests[call.slot_id] = asyncio.create_task(self._attempt(call))
        try:
            await asyncio.wait([request])
        finally:
            request.cancel()
            del self._requests[call.slot_id]
        report = _HANDED_BACK if request.cancelled() else request.result()
        await keep_running("A report", lambda: self._endings.write(EndedCall(call, report)))

    async def _attempt(self, call: EndpointCall) -> Report | None:
        """Make the request and return its report, or None if the service will call back."""
        if call.endpoint.archived_at_ms is not None:
            return Report(Outcome.FAILED, error=archived_error(call.endpoint.id))
        try:
            return await _report_of(await self._request(call), call)
        except Refusal:
            return Report(Outcome.FAILED, error=step_request.TOO_LARGE)
        except SecretUnreadableError as error:
            return _failure("secret_unreadable", f"The endpoint cannot be called. {error}")
        except NoAnswerError as error:
            message = f"The endpoint gave no answer. {error}"
            return _failure(f"endpoint_{error.cause}", message, _OF_NO_ANSWER[error.cause])
        except StoreUnavailableError as error:
            log.warning("A request is handed back: %s", error)
            await asyncio.sleep(_PAUSE_AFTER_OUTAGE_S)
            return _HANDED_BACK
        except Exception:
            log.exception("A request to an endpoint failed")
            return _failure("internal_error", "The server's log has the cause.", Outcome.MAY_RETRY)

    async def _request(self, call: EndpointCall) -> Answer:
        service = call.endpoint
        inputs = await step_request.inputs_of(self.database, call.task, call.step, call.file)
        body = endpoint.body_of(call, inputs, await self.api_url(), *self._tokens)
        del inputs
        key = step_request.idempotency_key(call.task)
        signing = (self._credentials(service.id, service.sealed), key)
        limits = (service.timeout_ms, endpoint_outputs.MAX_BODY_BYTES)
        with STEP_SECONDS.labels("endpoint").time():
            return await self.outgoing.post(service.url, *signing, body, *limits)

    async def _stop_lost(self, renews: bool) -> None:
        held = list(self._jobs.running.values())
        if renews:
            wanted = await self.database.write(endpoint_calls.renew, held, self.lease_ms)
        else:
            wanted = await self.database.read(endpoint_calls.still_wanted, held)
        for slot_id in ({call.slot_id for call in held} - wanted) & self._requests.keys():
            self._requests[slot_id].cancel()


async def _report_of(answer: Answer, call: EndpointCall) -> Report | None:
    if answer.status == 202:
        return None
    if not 200 <= answer.status < 300:
        outcome = endpoint.outcome_of(answer.status)
        report = _failure("endpoint_error", f"The endpoint failed. {answer.told}", outcome)
        return report._replace(retry_after_ms=answer.retry_after_ms)
    if answer.body is None:
        return endpoint_outputs.TOO_LARGE
    return await endpoint_outputs.checked(answer.body, call.task)


def _failure(code: str, message: str, outcome: Outcome = Outcome.FAILED) -> Report:
    return Report(outcome, error={"code": code, "message": message})

"""Sends webhooks. Each has a few requests of its own in flight, so a dead one delays no other."""

import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import orjson

from fragline.backoff import backoff
from stepruntime.outbound.signed_requests import NoAnswerError, Outgoing
from stepruntime.worker.leases import LeasedJobs
from store.access import scopes
from store.access.tokens import Grant, MediaTokens
from store.access.vault import SecretUnreadableError, Vault
from store.clock.times import iso_time
from store.database import Database, present
from store.errors import StoreUnavailableError
from store.findings.rules import clip_span
from store.loops import keep_running, run_all
from store.monitoring.log_fields import logging_about
from store.monitoring.metrics import WEBHOOK_ERRORS
from store.webhooks import deliveries
from store.webhooks.deliveries import LONGEST_DELAY_MS, DeliveryOutcome, DueDelivery
from store.webhooks.model import ALERT_TOPIC, DELIVERIES_SIGNAL

log = logging.getLogger(__name__)

TIMEOUT_MS = 15_000
ALERT_URLS_LAST_MS = 3 * 86_400_000  # from Friday night to Monday morning
_IN_FLIGHT = 8  # for one webhook, in one process
_GRACE_S = 2.0


@dataclass
class Deliverer:
    database: Database
    outgoing: Outgoing
    vault: Vault
    retry_base_ms: int
    lease_ms: int
    tokens: MediaTokens
    api_url: Callable[[], Awaitable[str]]

    def __post_init__(self) -> None:
        self._jobs = LeasedJobs[DueDelivery](
            lambda: self.database.signals.wake_here([DELIVERIES_SIGNAL])
        )

    async def run(self) -> None:
        """Send webhooks until cancelled, and then finish or hand back the deliveries in hand."""
        try:
            await run_all(
                [
                    keep_running("The sender of webhooks", self._claim_for_ever),
                    keep_running("The renewal of deliveries", self._keep_leases),
                ]
            )
        finally:
            await self._jobs.wind_down(
                _GRACE_S, lambda row: self.database.write(deliveries.put_off, [row], 0)
            )

    async def _claim_for_ever(self) -> None:
        with self.database.signals.watch(DELIVERIES_SIGNAL) as watch:
            while True:
                due_ms = await self.database.read_inline(deliveries.next_due_ms)
                busy = Counter(row.webhook_id for row in self._jobs.running.values())
                now_ms = self.database.clock()
                waits_ms = {
                    id_: at - now_ms for id_, at in due_ms.items() if busy[id_] < _IN_FLIGHT
                }
                rooms = {id_: _IN_FLIGHT - busy[id_] for id_, wait in waits_ms.items() if wait <= 0}
                if rooms:
                    for row in await self.database.write(deliveries.claim, rooms, self.lease_ms):
                        self._jobs.start(row, self._deliver(row))
                await watch.wait(max(10, min(waits_ms.values(), default=60_000)) / 1000)

    async def _deliver(self, row: DueDelivery) -> None:
        with logging_about(file_id=row.file_id, webhook_id=row.webhook_id):
            outcome = await self._attempt(row)
        if outcome.error:
            WEBHOOK_ERRORS.labels(row.webhook_id).inc()
        delay_ms = round(
            backoff(self.retry_base_ms, LONGEST_DELAY_MS, row.attempt + 1, random.random())
        )
        await keep_running(
            "A delivery", lambda: self.database.write(deliveries.finish, row, outcome, delay_ms)
        )

    async def _attempt(self, row: DueDelivery) -> DeliveryOutcome:
        try:
            credentials = self.vault.open(row.webhook_id, row.sealed)
            body = present(row.body).encode()
            if row.topic == ALERT_TOPIC:
                body = _with_open_urls(body, row, await self.api_url(), self.tokens)
            answer = await self.outgoing.post(row.url, credentials, row.id, body, TIMEOUT_MS, 0)
        except (NoAnswerError, SecretUnreadableError, StoreUnavailableError) as error:
            return DeliveryOutcome(None, str(error))
        except Exception:
            log.exception("A request to a webhook failed")
            return DeliveryOutcome(None, "The server's log has the cause.")
        error_told = None if 200 <= answer.status < 300 else answer.told
        return DeliveryOutcome(answer.status, error_told, answer.retry_after_ms)

    async def _keep_leases(self) -> None:
        async def renew(is_due: bool) -> None:
            if is_due:
                held = list(self._jobs.running.values())
                await self.database.write(deliveries.put_off, held, self.lease_ms)

        await self._jobs.keep_leases(self.database.signals, self.lease_ms, renew)


def _with_open_urls(body: bytes, row: DueDelivery, api_url: str, tokens: MediaTokens) -> bytes:
    """Return an alert whose URLs open its own moment with no key. No token is ever stored."""
    alert = orjson.loads(body)
    finding, expires_at_ms = alert["data"], row.created_at_ms + ALERT_URLS_LAST_MS
    scope = scopes.clip_scope(clip_span(finding))
    token = tokens.make(Grant.for_service(finding["file_id"], expires_at_ms, scope))
    for name in ("clip_url", "thumbnail_url"):
        finding[name] = finding[name] and f"{api_url}{finding[name]}&media_token={token}"
    finding["urls_expire_at"] = iso_time(expires_at_ms)
    return orjson.dumps(alert)

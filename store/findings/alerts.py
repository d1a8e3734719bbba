"""Tells webhooks of findings, once for each event.

An event is the findings of one kind and label on one camera that follow each other without a
break. Windows end in any order, so an event that begins right after a window which has not ended
waits for it: only that can show whether it is the rest of an earlier one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from store.database import Transaction, present
from store.database.schema import AlertRow, FileRow, RunRow, alerts, batches, webhooks
from store.files.listing import stream_fits
from store.findings.index import NewFinding
from store.findings.rules import label_bucket
from store.findings.search import Found, shown
from store.ids import new_id
from store.runs.results import states_in
from store.states import OPEN
from store.webhooks.model import ALERT_TOPIC, AlertRule, deliveries_of, send

LEAST_BREAK_MS = 1000
KEPT_MS = 30 * 86_400_000

_PRUNED_AT_ONCE = 1000
_RULES = (
    select(webhooks.c.id, webhooks.c.alert_rule)
    .where(webhooks.c.org_id == bindparam("org_id"), webhooks.c.alert_rule.is_not(None))
    .order_by(webhooks.c.id)
)
_LOCK = select(webhooks.c.id).filter_by(id=bindparam("id")).with_for_update(key_share=True)
_IS_ASKED = select(batches.c.raises_alerts).filter_by(id=bindparam("id"))
_NEAR = (
    select(alerts)
    .where(*(alerts.c[name] == bindparam(name) for name in ("webhook_id", "subject", "kind")))
    .where(alerts.c.to_ms >= bindparam("from_ms"), alerts.c.from_ms <= bindparam("to_ms"))
)
_UNSURE = (
    select(alerts)
    .where(alerts.c.unsure_step_id == bindparam("step_id"), alerts.c.unsure_step_id.is_not(None))
    .order_by(alerts.c.from_ms, alerts.c.id)
)
_DELETE = alerts.delete().where(alerts.c.id == bindparam("of_id"))


class Source(NamedTuple):
    """A step whose windows have ended."""

    id: str
    key: str
    break_ms: int  # more than this between two findings makes them two events
    is_open: bool


def _passes(rule: AlertRule, annotation: dict[str, Any]) -> bool:
    least = rule.min_confidence
    is_sure = least is None or annotation.get("confidence", -1) >= least
    return is_sure and (not rule.kinds or annotation["kind"] in rule.kinds)


def _hears(rule: AlertRule, stream: str | None) -> bool:
    return not rule.streams or any(stream_fits(stream, each) for each in rule.streams)


def _joined(events: Iterable[AlertRow], break_ms: int) -> Iterator[list[AlertRow]]:
    """Yield the runs of events that touch each other."""
    group, until_ms = list[AlertRow](), 0
    for event in sorted(events, key=lambda each: each.from_ms):
        if group and event.from_ms > until_ms + break_ms:
            yield group
            group = []
        until_ms = max(until_ms, event.to_ms) if group else event.to_ms
        group.append(event)
    yield group


@dataclass
class Alerts:
    """Those of one run in one transaction. The caller holds the run's lock."""

    tx: Transaction
    run: RunRow
    file: FileRow

    def __post_init__(self) -> None:
        rows = self.tx.all_once(tuple[str, dict[str, Any]], _RULES, org_id=self.run.org_id)
        rules = {id_: AlertRule(**rule) for id_, rule in rows}
        is_asked = rules and (
            not self.run.batch_id or self.tx.value(_IS_ASKED, id=self.run.batch_id)
        )
        self._rules = rules if is_asked and self.file.status != "deleted" else {}

    def hear(self, step: Source, new: Sequence[NewFinding]) -> None:
        """Count a step's new findings, and send the events whose start is now sure."""
        for webhook_id, rule in self._rules.items():
            passing = [each for each in new if _passes(rule, each["annotation"])]
            if passing and _hears(rule, self.file.stream):
                self.tx.exists(_LOCK, id=webhook_id)  # a vehicle's cameras see an impact at once
                events = sorted(
                    (self._event(webhook_id, step, each) for each in passing), key=_sort
                )
                for _, alike in groupby(events, _sort):
                    self._merge(list(alike), step.break_ms)
        for event in self.tx.all(AlertRow, _UNSURE, step_id=step.id) if self._rules else ():
            if event.webhook_id in self._rules and not self._may_start_earlier(event, step):
                self._send(event, self._rules[event.webhook_id])

    def _event(self, webhook_id: str, step: Source, new: NewFinding) -> AlertRow:
        file, annotation, at_ms = self.file, new["annotation"], new["at_ms"]
        first = {name: new[name] for name in ("fingerprint", "at_ms", "annotation")}
        return AlertRow(
            id="",
            webhook_id=webhook_id,
            subject=file.stream if file.stream and file.recorded_at_ms is not None else file.id,
            kind=annotation["kind"],
            camera=file.camera,
            label_bucket=label_bucket(new["label"]),
            from_ms=at_ms,
            to_ms=at_ms + annotation["end_ms"] - annotation["start_ms"],
            sent_for_ms=None,
            file_id=file.id,
            created_at_ms=self.tx.now_ms,
            unsure_step_id=step.id,
            first_finding=first | {"key": step.key},
        )

    def _near(self, event: AlertRow, from_ms: int, to_ms: int) -> list[AlertRow]:
        same = {name: getattr(event, name) for name in ("webhook_id", "subject", "kind")}
        return self.tx.all(AlertRow, _NEAR, **same, from_ms=from_ms, to_ms=to_ms)

    def _merge(self, new: list[AlertRow], break_ms: int) -> None:
        span = (min(e.from_ms for e in new) - break_ms, max(e.to_ms for e in new) + break_ms)
        own = (new[0].camera, new[0].label_bucket)
        known = [e for e in self._near(new[0], *span) if (e.camera, e.label_bucket) == own]
        for group in _joined([*known, *new], break_ms):
            # One that was dealt with stands for all. Else the first does.
            kept = min(group, key=lambda e: (e.sent_for_ms is None, e.unsure_step_id is not None))
            reach = {"from_ms": group[0].from_ms, "to_ms": max(each.to_ms for each in group)}
            self.tx.execute_each(
                _DELETE, [{"of_id": e.id} for e in group if e.id and e is not kept]
            )
            if kept.id:
                self.tx.update(alerts, kept.id, **reach)
            else:
                self.tx.insert(alerts, [vars(kept) | reach | {"id": new_id()}])

    def _may_start_earlier(self, event: AlertRow, step: Source) -> bool:
        start_ms = present(event.first_finding)["annotation"]["start_ms"]
        before = (max(0, start_ms - step.break_ms - 1), start_ms)
        return step.is_open and any(w.status in OPEN for w in states_in(self.tx, step.id, before))

    def _send(self, event: AlertRow, rule: AlertRule) -> None:
        self.tx.exists(_LOCK, id=event.webhook_id)
        first, run = present(event.first_finding), self.run
        at_ms, cooldown_ms = first["at_ms"], rule.cooldown_ms
        near = self._near(event, at_ms - cooldown_ms, at_ms + cooldown_ms) if cooldown_ms else []
        times_ms = (each.sent_for_ms for each in near if each.sent_for_ms is not None)
        is_cooling = any(abs(each_ms - at_ms) < cooldown_ms for each_ms in times_ms)
        done = {"sent_for_ms": None if is_cooling else at_ms, "first_finding": None}
        its_own = alerts.update().filter_by(id=event.id, unsure_step_id=event.unsure_step_id)
        if self.tx.execute(its_own.values(unsure_step_id=None, **done)) and not is_cooling:
            pipeline: dict[str, Any] = {
                "pipeline_id": run.pipeline_id,
                "pipeline_version": run.pipeline_version,
            }
            found = Found(**first, file_id=self.file.id, run_id=run.id, **pipeline)
            data = {**shown(found, self.file), "batch_id": run.batch_id}
            send(
                self.tx, deliveries_of(self.tx, [event.webhook_id], ALERT_TOPIC, self.file.id, data)
            )


def _sort(event: AlertRow) -> tuple[str, int]:
    return event.kind, -1 if event.label_bucket is None else event.label_bucket


def prune(tx: Transaction) -> bool:
    """Forget some old events, and return whether there may be more."""
    old = select(alerts.c.id).where(alerts.c.created_at_ms < tx.now_ms - KEPT_MS)
    removed = tx.execute(alerts.delete().where(alerts.c.id.in_(old.limit(_PRUNED_AT_ONCE))))
    return removed == _PRUNED_AT_ONCE

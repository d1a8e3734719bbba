"""Tells the server what is on the card, as changes, and hears what it asks of the card."""

import asyncio
import hashlib
import os
import shutil
import socket
import time
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

from fragline import resources as r
from fragline.client.transport import path_of
from fragline.errors import PipelineApiError
from fragline.sync.budget import Budget
from fragline.sync.inventory import Entry, Inventory
from fragline.sync.syncer import Syncer

REPORT_EVERY_S = 900.0  # even if nothing has changed

_CHANGES_AT_ONCE = 200


class Reporter:
    def __init__(self, syncer: Syncer, budget: Budget) -> None:
        self.inventory = Inventory(syncer.folder, syncer.sender.ledger)
        self.asked: r.FootageRequests = {"version": -1, "requests": []}
        self._policy, self._budget, self._card = syncer.policy, budget, syncer.folder.card
        self._link, self._ledger = syncer.sender.link, syncer.sender.ledger
        place = socket.gethostname().encode() + b" " + os.fsencode(self._card.root)
        name = self._ledger.fact("card") or hashlib.sha256(place).hexdigest()[:12]
        self._ledger.note_fact("card", name)  # a container has another host name at each start
        self.path = path_of("streams", self._card.told.stream or "", "cards", name)
        self._reported: dict[str, Entry] = self._ledger.reported()
        self._listing: str | None = self._ledger.fact("listing")
        self._state, self._due_s = self.inventory.state, float("-inf")
        self._reporting = asyncio.Lock()

    def make_due(self) -> None:
        self._due_s = float("-inf")

    async def report(self) -> bool:
        """Bring the server up to date, and return whether that took a request."""
        async with self._reporting:
            closed_ids = {id_ for id_, entry in self._reported.items() if "length_ms" in entry}
            await self.inventory.refresh(closed_ids)
            is_due = time.monotonic() >= self._due_s or self._state != self.inventory.state
            if not (is_due or any(self._changes())):
                return False
            while not await self._report_some():
                pass
            self._state, self._due_s = self.inventory.state, time.monotonic() + REPORT_EVERY_S
            return True

    def is_listed(self, recording_id: str) -> bool:
        return recording_id in self._reported

    async def post(self, path: str, body: object) -> Any:
        headers, data = {"Content-Type": "application/json"}, orjson.dumps(body)
        return await self._link.transport.call("POST", self.path + path, None, headers, data)

    def note_asked(self, asked: r.FootageRequests, known_version: int) -> None:
        """Take an answer, unless a newer one has come since it was asked for."""
        if known_version == self.asked["version"] or asked["version"] > self.asked["version"]:
            self.asked = asked

    def _changes(self) -> tuple[dict[str, Entry], list[str]]:
        inventory = self.inventory
        changed = {
            id_: it for id_, it in inventory.entries.items() if self._reported.get(id_) != it
        }
        left = [id_ for id_ in self._reported if id_ not in inventory.entries]
        is_sure = inventory.state != "missing"
        return changed, [id_ for id_ in left if is_sure and not inventory.has_just_left(id_)]

    async def _report_some(self) -> bool:
        """Send the oldest changes, and return whether they were the last."""
        every_change, every_removal = self._changes()
        changed = dict(islice(every_change.items(), _CHANGES_AT_ONCE))
        is_all_listed = len(changed) == len(every_change)
        removed = every_removal[: _CHANGES_AT_ONCE * is_all_listed]
        is_complete = is_all_listed and len(removed) == len(every_removal)
        changes = {"after": self._listing, "changed": [*changed.values()], "removed": removed}
        listing = hashlib.sha256(orjson.dumps(changes)).hexdigest()[:16]
        listing = listing if changed or removed else self._listing or listing
        told, version = (
            changes | {"listing": listing, "is_complete": is_complete},
            self.asked["version"],
        )
        try:
            asked = await self._link.with_retries(lambda: self.post("", told | self._health()))
        except PipelineApiError as error:
            if error.code != "card_out_of_step":
                raise
            self._note(None, {}, [*self._reported])
            return False
        if listing != self._listing:
            self._note(listing, changed, removed)
        self.note_asked(asked, version)
        return is_complete

    def _note(self, listing: str | None, changed: dict[str, Entry], removed: list[str]) -> None:
        self._ledger.note_reported(listing, changed, removed)
        self._listing = listing
        self._reported |= changed
        for id_ in removed:
            del self._reported[id_]

    def _health(self) -> dict[str, object]:
        inventory, told = self.inventory, self._card.told
        unsent = [
            inventory.found[id_] for id_, it in inventory.entries.items() if "file_id" not in it
        ]
        health: dict[str, object] = {
            "state": inventory.state,
            "send": self._policy.send,
            "timezone": told.timezone or "UTC",
            "labels": told.labels or {},
            "recording_count": len(inventory.entries),
            "unsent_bytes": sum(each.stamp[0] for each in unsent),
            "backlog_bytes": sum(each.stamp[0] for each in unsent if self._policy.is_wanted(each)),
            "budget_bytes": self._budget.limit_bytes,
            "month": self._budget.month,
            "month_bytes": self._budget.used_bytes,
        }
        with suppress(OSError):
            if inventory.state != "missing":
                health["total_bytes"], _, health["free_bytes"] = shutil.disk_usage(self._card.root)
        return health

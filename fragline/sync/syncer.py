"""Goes through a folder again and again: sends what is new, and deletes what is safely stored."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from fragline.errors import MediaError, PipelineApiError
from fragline.resources import File, SendPolicy
from fragline.sync.budget import Budget, OverBudgetError
from fragline.sync.folder import LEAST_PAUSE_S, Folder, Found, sha256_of
from fragline.sync.ledger import Sent, Verdict
from fragline.sync.policy import Policy
from fragline.sync.sender import Sender, SyncEvent
from fragline.sync.turns import OvertakenError, Priority, Turns
from fragline.upload.growing import EndJudge
from fragline.upload.local_file import OverwrittenError, fingerprint_of, stamp_of

LOSS_CHECK_S = 600.0

_SIDECAR_LEAD_S = 60
_PASSED_OVER = "It is no recording, and no sidecar of one."
_PUT_OFF = "This month's budget has no room for it. Others that do not fit wait too."
_FINISHED = EndJudge(idle_s=0)
_OTHER_STREAM = "It was sent to {} before. To send it to this stream too, give a new --state file."


def is_about_one_file(error: PipelineApiError) -> bool:
    is_from_a_proxy = error.code.startswith("http_")
    return error.status in (404, 409, 410, 413, 422) and not is_from_a_proxy


@dataclass
class Syncer:
    folder: Folder
    sender: Sender
    deletes: bool
    is_once: bool
    send: SendPolicy = "all"
    budget: Budget | None = None
    turns: Turns = field(default_factory=Turns)
    # By device and inode, as a recording may be renamed while it is followed.
    _followed: dict[tuple[int, int], asyncio.Task[None]] = field(default_factory=dict)
    _passed_over: set[Path] = field(default_factory=set)
    _check_due_s: float = float("-inf")
    _put_off_in: str | None = None

    def __post_init__(self) -> None:
        self.policy = Policy(self.folder.card, self.send)
        self.sender.link.give_way = self.turns.give_way

    async def run(self) -> None:
        try:
            while True:
                await self.folder.refresh()
                await self.check_for_losses()
                self._report_passed_over()
                with suppress(OvertakenError):
                    if await self._go_through() and self.is_once:
                        return
                    await asyncio.sleep(LEAST_PAUSE_S)
        finally:
            followed, self._followed = self._followed.values(), {}
            for task in followed:
                task.cancel()
            await asyncio.gather(*followed, return_exceptions=True)

    def _report_passed_over(self) -> None:
        """Name each file that is not sent, once. A sidecar may come before its recording."""
        latest_ns = time.time_ns() - _SIDECAR_LEAD_S * 10**9
        settled = {
            p
            for p, stamp in self.folder.passed_over.items()
            if self.is_once or stamp[1] < latest_ns
        }
        if settled - self._passed_over:
            for path in sorted(self.sender.ledger.note_passed_over(settled - self._passed_over)):
                self.sender.tell(SyncEvent("passed_over", path, None, _PASSED_OVER))
        self._passed_over = settled

    async def _go_through(self) -> bool:
        """Deal with each waiting recording once, and return whether none is left."""
        for inode in [inode for inode, task in self._followed.items() if task.done()]:
            self._followed.pop(inode).result()
        waiting = [each for each in self.folder.found.values() if self._is_waiting(each)]
        for found in waiting:
            found.is_done = not self.policy.is_wanted(found)
            if found.shape is None and not found.is_done:
                await self._read_shape(found)
        for found in self.policy.in_turn(
            [each for each in waiting if each.shape and not each.is_done]
        ):
            if not (found.has_changed or found.has_settled):
                break  # it is about to show what it is, and the later ones keep their order
            await self._sync(found)
        is_all_done = not self._followed and all(e.is_done for e in self.folder.found.values())
        if waiting and self.folder.found:  # an empty folder may be a card that is not mounted
            beside = {path for each in self.folder.found.values() for path in each.sidecars}
            self.sender.ledger.forget_all_but(
                {*self.folder.found, *beside, *self.folder.passed_over}
            )
            with suppress(OverBudgetError):
                for begun in self.sender.ledger.begun() if is_all_done else ():
                    await self.sender.give_up(begun)
        return not (self._followed or self.has_work)

    @property
    def has_work(self) -> bool:
        return any(map(self._is_waiting, self.folder.found.values()))

    @property
    def _month(self) -> str | None:
        return self.budget.month if self.budget else None

    def _is_waiting(self, found: Found) -> bool:
        return not (found.is_done or (found.put_off_in and found.put_off_in == self._month))

    async def _is_overtaken(self, own: Priority) -> bool:
        """Return whether a more urgent recording is ready to go. Each overtakes once."""
        await self.folder.refresh()
        for found in self.folder.found.values():
            is_new = not (found.is_done or found.was_sent or found.has_overtaken)
            if is_new and self.policy.priority_of(found) < own and self._is_waiting(found):
                with suppress(OSError), await _open(found) as opened:
                    if found.shape is None:
                        await asyncio.to_thread(found.inspect, opened.fileno())
                    if await _is_finished(found, opened):
                        found.has_overtaken = True
                        return True
        return False

    async def check_for_losses(self, within_s: float = 0) -> None:
        if time.monotonic() + within_s >= self._check_due_s:
            with suppress(OverBudgetError):
                await self._find_lost()

    async def _find_lost(self) -> None:
        """Mark what a restore took from the server, which is all that came after some moment.

        So one request usually does, as long as this is asked before each new file is noted.
        """
        for fingerprint, sent in self.sender.ledger.stored_newest_first():
            if await self.sender.whole_file(sent.file_id):
                break
            self.sender.ledger.revise(fingerprint, sent._replace(verdict="lost"))
            for found in self.folder.found.values():
                found.is_done = False
        self._check_due_s = time.monotonic() + LOSS_CHECK_S

    @asynccontextmanager
    async def _tolerating(self, found: Found) -> AsyncIterator[None]:
        # One bad file holds up no other. It is tried again once it changes.
        try:
            yield
        except FileNotFoundError:
            pass  # the next look finds it under its new name, or not at all
        except OverBudgetError:
            if self._put_off_in != self._month:
                self.sender.tell(SyncEvent("waiting", found.path, None, _PUT_OFF))
            found.put_off_in = self._put_off_in = self._month
        except OverwrittenError:
            message = "What had been sent of it is kept."
            self.sender.tell(SyncEvent("overwritten", found.path, None, message))
        except (OSError, MediaError, PipelineApiError) as error:
            if isinstance(error, PipelineApiError) and not is_about_one_file(error):
                raise
            found.is_done, message = True, getattr(error, "strerror", str(error))
            self.sender.tell(SyncEvent("failed", found.path, None, message))

    async def _read_shape(self, found: Found) -> None:
        async with self._tolerating(found):
            with await _open(found) as opened:
                await asyncio.to_thread(found.inspect, opened.fileno())

    async def _sync(self, found: Found) -> None:
        async with self._tolerating(found):
            with await _open(found) as opened:
                sent = await self._stored_as(found, opened)
                is_safe = sent is not None and await self._conclude(found, opened, sent)
            if is_safe and sent and found.is_unchanged():  # Windows deletes no open file
                found.path.unlink()
                self.sender.tell(SyncEvent("deleted", found.path, sent.file_id))

    async def _stored_as(self, found: Found, opened: IO[bytes]) -> Sent | None:
        """Send it if it is finished, or begin to follow it. Return its file if it has one."""
        assert found.shape
        status, ledger = os.fstat(opened.fileno()), self.sender.ledger
        if (inode := (status.st_dev, status.st_ino)) in self._followed:
            return None
        is_finished = await _is_finished(found, opened)
        may_follow = found.shape.grows_at_end and (found.has_grown or found.has_settled)
        if not (is_finished or may_follow):
            return None
        fingerprint = await self._fingerprint(found, opened)
        sent = ledger.sent(fingerprint) if fingerprint else None
        if fingerprint and sent and (sent := await self._judged(found, fingerprint, sent)):
            found.was_sent = True
            if sent.verdict != "lost":
                return sent
            message = "The server no longer has all of it, so it is sent again."
            self.sender.tell(SyncEvent("lost", found.path, sent.file_id, message))
        if sent is None and not is_finished:
            self._followed[inode] = asyncio.create_task(self._follow(found))
        elif fingerprint and (sent := await self._send(found, opened, fingerprint, sent)):
            found.was_sent = True
            return await self._judged(found, fingerprint, sent)
        return None

    async def _fingerprint(self, found: Found, opened: IO[bytes]) -> str | None:
        """Return a recording's fingerprint, or None if it has changed since it was looked at."""
        ledger = self.sender.ledger
        known = ledger.fingerprint(found.path, found.stamp)
        fingerprint = known or await asyncio.to_thread(fingerprint_of, opened.fileno())
        if stamp_of(os.fstat(opened.fileno())) != found.stamp:
            return None
        if not known:
            ledger.note_fingerprint(found.path, found.stamp, fingerprint)
        return fingerprint

    async def _follow(self, found: Found) -> None:
        """Send a growing recording beside all other work, as its end may be long in proving."""
        async with self._tolerating(found):
            with await _open(found) as opened:
                await self._send(found, opened, None, None)

    async def _send(
        self, found: Found, opened: IO[bytes], fingerprint: str | None, lost: Sent | None
    ) -> Sent | None:
        """Send a recording, or follow one with no fingerprint. Return None if it has changed."""
        sender, judge = self.sender, _FINISHED if fingerprint else found.judge
        lost_id = lost.file_id if lost else None
        priority, found.has_overtaken = self.policy.priority_of(found), True
        if self.budget and not self.budget.fits(found.stamp[0], priority):
            raise OverBudgetError
        if fingerprint and await self._is_overtaken(priority):
            raise OvertakenError
        # One that is followed has a task of its own, and so only pauses.
        with self.turns.taking(priority, self._is_overtaken if fingerprint else None):
            file, begun = await sender.send(found, opened, fingerprint, judge, lost_id)
        is_as_found = fingerprint and stamp_of(os.fstat(opened.fileno())) == found.stamp
        verdict: Verdict = "deleted" if file["status"] == "deleted" else "sent"
        sent = Sent(file["id"], verdict, file["stream"] or "")
        if not is_as_found and sent.verdict == "deleted":
            return None  # it stays begun, and so is known again while it grows
        if not is_as_found:
            # Before the comparison, so that it is of nothing later than what is compared.
            fingerprint = await asyncio.to_thread(fingerprint_of, opened.fileno())
            # Some cameras write the length into the init, the first piece, when they close a file.
            may_differ = {0} if file["fragment_count"] and file["tracks"] else set()
            if not await sender.differences(opened, file["id"]) <= may_differ:
                fingerprint = None
        if fingerprint:
            await self._find_lost()
            sender.ledger.note_sent(fingerprint, sent)
        sender.ledger.forget_begun(begun)
        return sent if is_as_found else None

    async def _judged(self, found: Found, fingerprint: str, noted: Sent) -> Sent:
        """Learn the server's verdict if it is still open, and start a run that it lacks."""
        sent, sender = noted, self.sender
        may_change = sent.verdict in ("sent", "failed")  # an unfinished MP4 may since be rebuilt
        if may_change or (sent.stream is None and sent.verdict != "deleted"):
            file = await sender.whole_file(sent.file_id)
            sent = self._verdict_on(found, sent, file) if file else sent._replace(verdict="lost")
        lacks_run = sent.verdict == "ready" and sent.pipeline != sender.pipeline
        if lacks_run and await sender.start_run(found.path, sent.file_id):
            sent = sent._replace(pipeline=sender.pipeline)
        if sent != noted:
            sender.ledger.revise(fingerprint, sent)
        return sent

    def _verdict_on(self, found: Found, sent: Sent, file: File) -> Sent:
        is_news, tell = file["status"] != sent.verdict, self.sender.tell
        if is_news and file["status"] == "ready":
            warnings = " ".join(f"{each['message']} ({each['code']})" for each in file["warnings"])
            tell(SyncEvent("ready", found.path, file["id"], warnings or None))
        elif is_news and (error := file["error"]):
            tell(
                SyncEvent("failed", found.path, file["id"], f"{error['message']} ({error['code']})")
            )
        is_judged = file["status"] in ("ready", "failed", "deleted")
        verdict = cast(Verdict, file["status"]) if is_judged else "sent"
        # A file that someone has moved to another stream was sent to this one all the same.
        stream = file["stream"] or "" if sent.stream is None else sent.stream
        return sent._replace(verdict=verdict, stream=stream)

    async def _conclude(self, found: Found, opened: IO[bytes], sent: Sent) -> bool:
        """Note whether anything is left to do about it, and return whether to delete it."""
        found.is_done, tell = sent.verdict not in ("sent", "lost"), self.sender.tell
        is_its_stream = self.sender.card.told.stream in (None, sent.stream)
        if sent.verdict in ("ready", "failed") and is_its_stream:
            found.is_done = False  # until they have gone
            with self.turns.taking(self.policy.priority_of(found)):
                await self.sender.send_what_is_beside(found, sent.file_id)
            found.is_done = True
        if sent.verdict != "ready":
            return False
        if not is_its_stream:
            before = f"the stream {sent.stream}" if sent.stream else "no stream"
            tell(SyncEvent("skipped", found.path, sent.file_id, _OTHER_STREAM.format(before)))
            return False
        if not self.deletes or found.is_kept:
            return False
        if not self.is_once and await asyncio.to_thread(found.may_be_open, opened.fileno()):
            found.is_done = False
            return False
        if reason := await self._reason_to_keep(found, opened, sent):
            tell(SyncEvent("kept", found.path, sent.file_id, reason))
        return reason is None

    async def _reason_to_keep(self, found: Found, opened: IO[bytes], sent: Sent) -> str | None:
        """Return why a recording may not be deleted, or None if it may."""
        # Only the server's fresh hash of the bytes that it stores is enough to delete footage.
        sender, still_open = self.sender, "Its camera may still have it open."
        if await asyncio.to_thread(found.may_be_open, opened.fileno()):
            return still_open
        if (file := await sender.whole_file(sent.file_id)) is None:
            return await self._send_again(found, opened, sent, "The server has lost it.")
        if file["status"] != "ready":
            return f"On the server it is {file['status']}."
        try:
            verified = await sender.link.with_retries(
                lambda: sender.client.verify_file(sent.file_id)
            )
        except PipelineApiError as error:
            if error.code != "media_damaged":
                raise
            sender.damaged_ids.add(sent.file_id)
            return await self._send_again(found, opened, sent, "The server's copy is damaged.")
        own_sha256 = await asyncio.to_thread(sha256_of, opened, range(found.stamp[0]))
        if verified["sha256"] != own_sha256 or not found.is_unchanged():
            return "The server's copy is not the same, byte for byte."
        return still_open if await asyncio.to_thread(found.may_be_open, opened.fileno()) else None

    async def _send_again(self, found: Found, opened: IO[bytes], sent: Sent, reason: str) -> str:
        """Have the next pass send it. It stays on the card, as that store is in doubt."""
        if fingerprint := await self._fingerprint(found, opened):
            self.sender.ledger.revise(fingerprint, sent._replace(verdict="lost"))
        found.is_done, found.is_kept = False, True
        return reason


async def _open(found: Found) -> IO[bytes]:
    return await asyncio.to_thread(found.path.open, "rb", 0)


async def _is_finished(found: Found, opened: IO[bytes]) -> bool:
    asked = (opened.fileno(), found.quiet_s, found.looks_complete)
    return found.has_settled and await asyncio.to_thread(found.judge.has_ended, *asked)

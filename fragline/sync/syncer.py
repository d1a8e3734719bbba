"""Goes through a folder again and again: sends what is new, and deletes what is safely stored."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import IO, cast

from fragline.client.growing import (
    LONGEST_PAUSE_S,
    OverwrittenError,
    has_writer,
    shape_of,
    stamp_of,
)
from fragline.errors import MediaError, PipelineApiError
from fragline.sync.folder import Folder, Found, fingerprint_of, in_order
from fragline.sync.ledger import Sent, Verdict
from fragline.sync.sender import Event, Sender

_LEAST_PAUSE_S = 0.5


def _is_about_one_file(error: PipelineApiError) -> bool:
    is_from_a_proxy = error.code.startswith("http_")
    return error.status in (404, 409, 410, 413, 422) and not is_from_a_proxy


@dataclass
class Syncer:
    folder: Folder
    sender: Sender
    idle_s: float
    deletes: bool
    is_once: bool

    async def run(self) -> None:
        while True:
            started_s = time.monotonic()
            await asyncio.to_thread(self.folder.look)
            look_s = time.monotonic() - started_s
            if await self._go_through() and self.is_once:
                return
            await asyncio.sleep(max(_LEAST_PAUSE_S, 10 * look_s))

    async def _go_through(self) -> bool:
        """Says whether all has been dealt with."""
        waiting = [each for each in self.folder.found.values() if not each.is_done]
        for found in waiting:
            if found.shape is None:
                await self._with_open(found, self._read_shape)
        for found in in_order([each for each in waiting if not each.is_done]):
            if not (found.has_changed or found.is_finished(self.idle_s)):
                break  # it is about to show what it is, and the later ones keep their order
            await self._with_open(found, self._sync)
        is_all_done = all(each.is_done for each in waiting)
        if waiting and self.folder.found:  # an empty folder may be a card that is not mounted
            self.sender.ledger.forget_all_but(self.folder.found)
            for begun in self.sender.ledger.begun() if is_all_done else ():
                await self.sender.give_up(begun)
        return is_all_done

    async def _with_open(
        self, found: Found, work: Callable[[Found, IO[bytes]], Awaitable[None]]
    ) -> None:
        """One bad file holds up no other. It is tried again once it changes."""
        try:
            with await asyncio.to_thread(found.path.open, "rb", 0) as opened:
                await work(found, opened)
        except FileNotFoundError:
            pass  # the next look finds it under its new name, or not at all
        except OverwrittenError:
            message = "What had been sent of it is kept."
            self.sender.tell(Event("overwritten", found.path, None, message))
        except (OSError, MediaError, PipelineApiError) as error:
            if isinstance(error, PipelineApiError) and not _is_about_one_file(error):
                raise
            found.is_done, message = True, getattr(error, "strerror", str(error))
            self.sender.tell(Event("failed", found.path, None, message))

    async def _read_shape(self, found: Found, opened: IO[bytes]) -> None:
        found.shape = await asyncio.to_thread(shape_of, opened.fileno())

    async def _sync(self, found: Found, opened: IO[bytes]) -> None:
        assert found.shape
        ledger, is_finished = self.sender.ledger, found.is_finished(self.idle_s)
        may_follow = found.shape.grows_at_end
        if is_finished and self.idle_s and found.quiet_s < LONGEST_PAUSE_S:
            is_finished = not await asyncio.to_thread(has_writer, opened.fileno())
        else:
            may_follow &= found.has_grown
        if not (is_finished or may_follow):
            return
        fingerprint = await self._fingerprint(found, opened)
        sent = ledger.sent(fingerprint) if fingerprint else None
        if sent is None and not is_finished:
            await self._send(found, opened, None)
        elif fingerprint and (sent := sent or await self._send(found, opened, fingerprint)):
            if sent.verdict == "sent":
                sent = await self._verdict_on(found, sent)
                ledger.note_sent(fingerprint, sent)
            found.is_done = await self._conclude(found, opened, sent)

    async def _fingerprint(self, found: Found, opened: IO[bytes]) -> str | None:
        """None if the file has changed since it was looked at."""
        ledger = self.sender.ledger
        known = ledger.fingerprint(found.path, found.stamp)
        fingerprint = known or await asyncio.to_thread(fingerprint_of, opened)
        if stamp_of(os.fstat(opened.fileno())) != found.stamp:
            return None
        if not known:
            ledger.note_fingerprint(found.path, found.stamp, fingerprint)
        return fingerprint

    async def _send(self, found: Found, opened: IO[bytes], fingerprint: str | None) -> Sent | None:
        """With no fingerprint it is followed. None unless the file is still as it was found."""
        sender, idle_s = self.sender, 0 if fingerprint else self.idle_s
        file, begun = await sender.send(found.path, opened, fingerprint, idle_s)
        is_as_found = fingerprint and stamp_of(os.fstat(opened.fileno())) == found.stamp
        sent = Sent(file["id"], "deleted" if file["status"] == "deleted" else "sent")
        if not is_as_found and sent.verdict == "deleted":
            return None  # it stays begun, and so is known again while it grows
        if not is_as_found:
            # Before the comparison, so that it is of nothing later than what is compared.
            fingerprint = await asyncio.to_thread(fingerprint_of, opened)
            # Some cameras write the length into the init, the first piece, when they close a file.
            may_differ = {0} if file["fragment_count"] and file["tracks"] else set()
            if not await sender.differences(opened, file["id"]) <= may_differ:
                fingerprint = None
        if fingerprint:
            sender.ledger.note_sent(fingerprint, sent)
        sender.ledger.forget_begun(begun)
        return sent if is_as_found else None

    async def _verdict_on(self, found: Found, sent: Sent) -> Sent:
        file, tell = await self.sender.file(sent.file_id), self.sender.tell
        if file["status"] == "ready":
            warnings = " ".join(f"{each['message']} ({each['code']})" for each in file["warnings"])
            tell(Event("ready", found.path, file["id"], warnings or None))
        elif error := file["error"]:
            tell(Event("failed", found.path, file["id"], f"{error['message']} ({error['code']})"))
        is_judged = file["status"] in ("ready", "failed", "deleted")
        return sent._replace(verdict=cast(Verdict, file["status"])) if is_judged else sent

    async def _conclude(self, found: Found, opened: IO[bytes], sent: Sent) -> bool:
        """Says whether nothing is left to do about it."""
        if not self.deletes or sent.verdict != "ready":
            return sent.verdict != "sent"
        if self._may_be_open(found) and not self.is_once:
            return False
        if reason := await self._reason_to_keep(found, opened, sent.file_id):
            self.sender.tell(Event("kept", found.path, sent.file_id, reason))
        else:
            found.path.unlink()
            self.sender.tell(Event("deleted", found.path, sent.file_id))
        return True

    def _may_be_open(self, found: Found) -> bool:
        """A camera that has only paused would go on writing into a file that is gone."""
        assert found.shape
        others = self.folder.found.values()
        newer = (
            e for e in others if e.stamp[1] > found.stamp[1] and e.path.parent == found.path.parent
        )
        return not (found.shape.looks_complete or found.quiet_s >= LONGEST_PAUSE_S or any(newer))

    async def _reason_to_keep(self, found: Found, opened: IO[bytes], file_id: str) -> str | None:
        """The server is asked again: the ledger's word is not enough to delete footage."""
        if self._may_be_open(found):
            return "Its camera may still have it open."
        if (status := (await self.sender.file(file_id))["status"]) != "ready":
            return f"On the server it is {status}."
        if await self.sender.differences(opened, file_id) or not found.is_unchanged():
            return "The server's copy is not the same, byte for byte."
        return None

"""Goes through a folder again and again: sends what is new, and deletes what is safely stored."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, cast

from fragline.client.growing import OverwrittenError, stamp_of
from fragline.errors import MediaError, PipelineApiError
from fragline.sync.folder import Folder, Found, fingerprint_of, in_order, read_shape
from fragline.sync.ledger import Sent, Verdict
from fragline.sync.sender import Sender

_LEAST_PAUSE_S = 0.5
_FORGOTTEN_S = 600  # after which no camera is still holding its newest file open


class Event(NamedTuple):
    what: Literal["uploading", "ready", "failed", "deleted", "kept", "overwritten"]
    path: Path
    file_id: str | None = None
    message: str | None = None


@dataclass
class Syncer:
    folder: Folder
    sender: Sender
    tell: Callable[[Event], None]
    idle_s: float
    deletes: bool

    async def run(self, is_once: bool) -> None:
        while True:
            started_s = time.monotonic()
            await asyncio.to_thread(self.folder.look)
            look_s = time.monotonic() - started_s
            if await self._go_through(is_once):
                if is_once:
                    return
                look_s = max(look_s, 0.1)
            await asyncio.sleep(max(_LEAST_PAUSE_S, 10 * look_s))

    async def _go_through(self, is_once: bool) -> bool:
        """Says whether all has been dealt with."""
        waiting = [each for each in self.folder.found.values() if not each.is_done]
        for found in waiting:
            if found.shape is None:
                await self._guarded(found, self._read_shape(found))
        for found in in_order([each for each in waiting if not each.is_done]):
            assert found.shape
            if found.is_finished(self.idle_s):
                await self._guarded(found, self._sync(found, is_once))
            elif found.has_grown and found.shape.grows_at_end:
                await self._guarded(found, self._send(found, None))
                break  # it may have taken long, and the rest have changed
            elif not found.has_changed:
                break  # it is about to show what it is, and the later ones keep their order
        if waiting and self.folder.found:
            self.sender.ledger.forget_all_but(self.folder.found)
        return all(each.is_done for each in waiting)

    async def _guarded(self, found: Found, work: Awaitable[object]) -> None:
        """One bad file holds up no other. It is tried again once it changes."""
        try:
            await work
        except FileNotFoundError:
            found.is_done = True
        except OverwrittenError:
            self.tell(Event("overwritten", found.path, None, "What had been sent of it is kept."))
        except (OSError, MediaError, PipelineApiError) as error:
            if isinstance(error, PipelineApiError) and error.status != 413:
                raise
            found.is_done = True
            self.tell(Event("failed", found.path, None, getattr(error, "strerror", str(error))))

    async def _read_shape(self, found: Found) -> None:
        found.shape = await asyncio.to_thread(read_shape, found.path)

    async def _sync(self, found: Found, is_once: bool) -> None:
        ledger = self.sender.ledger
        if (fingerprint := await self._fingerprint(found)) is None:
            return
        sent = ledger.sent(fingerprint) or await self._send(found, fingerprint)
        if sent and sent.verdict == "sent":
            sent = await self._verdict_on(found, sent)
            ledger.note_sent(fingerprint, sent)
        if sent is None or sent.verdict == "sent":
            return
        if self.deletes and sent.verdict == "ready":
            if self._may_be_open(found) and not is_once:
                return
            await self._delete(found, sent.file_id)
        found.is_done = True

    async def _fingerprint(self, found: Found) -> str | None:
        """None if the file has changed since it was looked at."""
        ledger = self.sender.ledger
        known = ledger.fingerprint(found.path, found.stamp)
        fingerprint = known or await asyncio.to_thread(fingerprint_of, found.path)
        if not found.is_unchanged():
            return None
        if not known:
            ledger.note_fingerprint(found.path, found.stamp, fingerprint)
        return fingerprint

    async def _send(self, found: Found, fingerprint: str | None) -> Sent | None:
        """None if what the file holds now is not what was sent."""
        path, ledger = found.path, self.sender.ledger
        file = await self.sender.send(path, fingerprint, 0 if fingerprint else self.idle_s)
        if not (fingerprint and found.is_unchanged()):
            now = Found(path, stamp_of(await asyncio.to_thread(path.stat)), 0)
            # Some cameras write the length into the init, the first piece, when they close a file.
            may_differ = {0} if file["fragment_count"] and file["tracks"] else set()
            is_same = await self.sender.differences(path, file["id"]) <= may_differ
            fingerprint = await self._fingerprint(now) if is_same else None
        sent = Sent(file["id"], "deleted" if file["status"] == "deleted" else "sent")
        if fingerprint:
            ledger.note_sent(fingerprint, sent)
        ledger.note_begun(path, None)
        return sent if fingerprint else None

    async def _verdict_on(self, found: Found, sent: Sent) -> Sent:
        client = self.sender.client
        file = await self.sender.link.patiently(lambda: client.get_file(sent.file_id))
        if file["status"] == "ready":
            warnings = " ".join(f"{each['message']} ({each['code']})" for each in file["warnings"])
            self.tell(Event("ready", found.path, file["id"], warnings or None))
        elif error := file["error"]:
            self.tell(
                Event("failed", found.path, file["id"], f"{error['message']} ({error['code']})")
            )
        is_judged = file["status"] in ("ready", "failed", "deleted")
        return sent._replace(verdict=cast(Verdict, file["status"])) if is_judged else sent

    def _may_be_open(self, found: Found) -> bool:
        """A camera that has only paused would go on writing into a file that is gone."""
        assert found.shape
        siblings = (
            each for each in self.folder.found.values() if each.path.parent == found.path.parent
        )
        quiet_s = max(found.age_s * (not found.has_changed), time.monotonic() - found.since_s)
        return not (
            found.shape.looks_complete
            or quiet_s >= _FORGOTTEN_S
            or any(each.stamp[1] > found.stamp[1] for each in siblings)
        )

    async def _delete(self, found: Found, file_id: str) -> None:
        """The server is asked again: the ledger's word is not enough to delete footage."""
        if reason := await self._reason_to_keep(found, file_id):
            self.tell(Event("kept", found.path, file_id, reason))
        else:
            found.path.unlink()
            self.tell(Event("deleted", found.path, file_id))

    async def _reason_to_keep(self, found: Found, file_id: str) -> str | None:
        if self._may_be_open(found):
            return "Its camera may still have it open."
        try:
            file = await self.sender.link.patiently(lambda: self.sender.client.get_file(file_id))
        except PipelineApiError as error:
            if error.code != "file_not_found":
                raise
            return "The server does not have it."
        if file["status"] != "ready":
            return f"On the server it is {file['status']}."
        if await self.sender.differences(found.path, file_id) or not found.is_unchanged():
            return "The server's copy is not the same, byte for byte."
        return None

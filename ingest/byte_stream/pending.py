"""The bytes of an upload that are in no fragment yet: first its stored parts, then memory."""

from collections.abc import AsyncIterator, Iterable

from ingest.fragments.body import Spool
from store.media.content import read_parts
from store.media.reader import Media

_CHUNK_BYTES = 1 << 20

CommitPlan = Iterable[range | bytes]  # spans of the sender's bytes, and new bytes between them


class Pending:
    def __init__(self, media: Media, spool: Spool) -> None:
        self.file_id = ""  # whose parts hold what lies before `saved_until`
        self.saved_until = 0
        self._media = media
        self._spool = spool
        self._unsaved = bytearray()

    @property
    def end(self) -> int:
        return self.saved_until + len(self._unsaved)

    @property
    def unsaved(self) -> range:
        return range(self.saved_until, self.end)

    def add(self, chunk: bytes) -> None:
        self._unsaved += chunk
        self._spool.bytes_in_memory += len(chunk)

    def forget(self, until: int) -> None:
        """Forget the bytes before that offset, which are stored or are not wanted."""
        count = min(max(0, until - self.saved_until), len(self._unsaved))
        del self._unsaved[:count]
        self._spool.bytes_in_memory -= count
        self.saved_until += count

    def restart(self, offset: int, head: bytes) -> None:
        """Count all bytes from that offset as unsaved. `head` is what the parts held of them."""
        self.forget(offset)
        self._unsaved[:0] = head
        self._spool.bytes_in_memory += len(head)
        self.saved_until = offset

    async def read(self, span: range) -> bytes:
        return b"".join([chunk async for chunk in self.chunks([span])])

    async def chunks(self, plan: CommitPlan) -> AsyncIterator[bytes]:
        for span in plan:
            if isinstance(span, bytes):
                yield span
                continue
            base = self.saved_until
            if span.start < base:
                saved = range(span.start, min(span.stop, base))
                async for chunk in read_parts(self._media, self.file_id, saved):
                    yield chunk
            for start in range(max(span.start, base), span.stop, _CHUNK_BYTES):
                with memoryview(self._unsaved) as view:
                    chunk = bytes(view[start - base : min(start + _CHUNK_BYTES, span.stop) - base])
                yield chunk

"""Reads a recording ahead of its upload, in a thread, and hands it over in bodies of any size."""

import asyncio
import hashlib
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, Self

from fragline.errors import PipelineApiError, Refusal
from fragline.mp4.boxes import MAX_SAMPLES, box_at
from fragline.mp4.cameras import read_cameras
from fragline.mp4.verify import Fragment, verified_body
from fragline.resources import ContentPiece, StoredFragment
from fragline.timeline import Advance, Timeline
from fragline.upload.growing import EndJudge
from fragline.upload.recording import Form, MediaSource, Piece, Recording, open_recording

_READ_AHEAD_BYTES = 8 << 20
_LEAST_INTERVAL_S = 0.25  # between bodies that are not full, so that one-frame fragments share one
_NOTHING = Piece(b"", 0)


class ResumePoint(NamedTuple):
    """What the server already has of the file."""

    init_sha256: str | None
    pieces: Sequence[StoredFragment | ContentPiece]  # all that follows the init, if there is one


class Feed:
    """The thread is a daemon, as a read from a pipe cannot be interrupted."""

    def __init__(
        self,
        source: MediaSource,
        form: Form,
        follow: EndJudge | None,
        stored: ResumePoint,
        realtime: bool,
    ) -> None:
        self._opened = open_recording(source, form, follow)
        self._taken_s = 0.0
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._room = threading.Condition()
        self._pieces: deque[Piece] = deque()
        self._byte_count = 0
        self._recording: Recording | None = None
        self._error: Exception | None = None
        self._has_ended = False
        self._closed = threading.Event()
        self._thread = threading.Thread(
            target=self._fill, args=(stored, realtime), name="fragline-feed", daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with self._room:
            self._room.notify()

    async def recording(self) -> Recording:
        """Return the recording once it is known to be usable, and to agree with what is stored."""
        while self._recording is None:
            await self._change()
        return self._recording

    async def has_more(self) -> bool:
        while not self._pieces:
            if self._has_ended and not self._pieces and self._error is None:
                return False
            await self._change()
        return True

    async def take(self, target_bytes: int, takes_tail: bool = False) -> bytes | None:
        """Return whole pieces up to about that size, or None at the end or at a tail."""
        if not await self.has_more() or self._pieces[0].is_tail > takes_tail:
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(self._taken_s + _LEAST_INTERVAL_S - time.monotonic()):
                while self._byte_count < min(target_bytes, _READ_AHEAD_BYTES):
                    if self._has_ended:
                        break
                    await self._change()
        self._taken_s = time.monotonic()
        with self._room:
            taken = [self._pieces.popleft()]
            byte_count, sample_count = len(taken[0].data), taken[0].sample_count
            while self._pieces:
                byte_count += len(self._pieces[0].data)
                sample_count += self._pieces[0].sample_count
                is_full = byte_count > target_bytes or sample_count > MAX_SAMPLES
                if is_full or self._pieces[0].is_tail > takes_tail:
                    break
                taken.append(self._pieces.popleft())
            self._byte_count -= sum(len(piece.data) for piece in taken)
            self._room.notify()
        return b"".join(piece.data for piece in taken)

    async def _change(self) -> None:
        if self._error and not self._pieces:
            raise self._error
        await self._changed.wait()
        self._changed.clear()

    def _tell(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._changed.set)

    def _fill(self, stored: ResumePoint, realtime: bool) -> None:
        try:
            with self._opened as recording:
                pieces = _after(stored, recording)
                self._recording = recording
                self._tell()
                for piece in self._paced(pieces, recording) if realtime else pieces:
                    if not self._put(piece):
                        return
        except Exception as error:
            self._error = error
        finally:
            self._has_ended = True
            self._tell()

    def _put(self, piece: Piece) -> bool:
        with self._room:
            self._room.wait_for(
                lambda: self._byte_count < _READ_AHEAD_BYTES or self._closed.is_set()
            )
            self._pieces.append(piece)
            self._byte_count += len(piece.data)
        self._tell()
        return not self._closed.is_set()

    def _paced(self, pieces: Iterable[Piece], recording: Recording) -> Iterator[Piece]:
        """Yield each piece when a camera that started now would have finished it."""
        started_s = time.monotonic()
        for piece, due_s in _timed(pieces, recording):
            self._closed.wait(started_s + due_s - time.monotonic())
            yield piece


def _timed(pieces: Iterable[Piece], recording: Recording) -> Iterator[tuple[Piece, float]]:
    if recording.init:
        timeline = Timeline.of(movie := recording.init.movie)
        for piece in pieces:
            fragment = None if piece.is_tail else verified_body(piece.data, movie)
            for group in fragment.groups if isinstance(fragment, Fragment) else ():
                timeline.add(group, Advance())
            yield piece, timeline.end_ms / 1000
        return
    # An ordinary MP4 goes at its mean rate. How long any other format is, is not known.
    length_s, offset, size = 0.0, 0, recording.byte_size or 1
    with suppress(Refusal):
        if recording.moov and recording.byte_size:
            moov = box_at(memoryview(recording.moov.data), 0)
            length_s = read_cameras(moov).movies[0].duration_ms / 1000
    step = max(1, int(size * _LEAST_INTERVAL_S / length_s)) if length_s else 1 << 62
    for piece in pieces:
        for start in range(0, len(piece.data), step):
            offset += len(data := piece.data[start : start + step])
            yield Piece(data, 0), length_s * offset / size


def _after(stored: ResumePoint, recording: Recording) -> Iterator[Piece]:
    """Yield the pieces that the server lacks."""
    # What it has is compared first, however it was grouped.
    if stored.init_sha256 not in (None, hashlib.sha256(recording.init_bytes).hexdigest()):
        raise _conflict("the init")
    rest = memoryview(b"")
    for number, fragment in enumerate(stored.pieces):
        digest, missing = hashlib.sha256(), fragment["byte_size"]
        while missing and (rest := rest or memoryview(next(recording.pieces, _NOTHING).data)):
            part, rest = rest[:missing], rest[missing:]
            digest.update(part)
            missing -= len(part)
        if digest.hexdigest() != fragment["sha256"]:
            raise _conflict(f"{'fragment' if recording.init else 'piece'} {number}")
    return chain([Piece(bytes(rest), 0)] if rest else [], recording.pieces)


def _conflict(what: str) -> PipelineApiError:
    message = f"This is not the media that the file was started with: {what} differs."
    return PipelineApiError(409, "fragment_conflict", message)

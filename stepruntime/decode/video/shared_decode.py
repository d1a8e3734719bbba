"""Shows each consumer the pictures that it wants, with as many cores as are idle.

Units decode on their own, so several threads can each take one, and show it to branches of the
consumers. Branches are joined in order. Nothing is decoded twice and no picture waits in a queue,
so the results and the cost are those of one thread.
"""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import NamedTuple

from stepruntime.decode.source import CodedPicture, ParentChannel, SampleSource
from stepruntime.decode.video.consumer import BranchingConsumer, FrameConsumer
from stepruntime.decode.video.decode_units import DecodeUnit
from stepruntime.decode.video.decoder import Decoder
from stepruntime.errors import StepError
from stepruntime.process.protocol import VideoJob, WantCores

_MAX_THREADS = 8  # each has a decoder, with its pictures
_LEAST_PIXELS = 5_000_000  # less decoding than this is not worth a thread

_Wants = dict[FrameConsumer, set[int]]


class _Branched(NamedTuple):
    """A unit that a thread has taken."""

    unit: DecodeUnit
    branches: dict[BranchingConsumer, BranchingConsumer]
    unseen: Future[_Wants]  # by branch


class SharedDecode:
    def __init__(
        self,
        job: VideoJob,
        source: SampleSource,
        parent: ParentChannel,
        consumers: list[FrameConsumer],
        units: Iterator[DecodeUnit],
    ) -> None:
        self._job = job
        self._source = source
        self._parent = parent
        self._consumers = consumers
        self._failures: dict[FrameConsumer, StepError] = {}
        self._idle_decoders: deque[Decoder] = deque()
        self._branched: deque[_Branched] = deque()
        self._pass = self._run(units)
        self._error: Exception | None = None

    def advance(self) -> bool:
        """Show about one more picture, and return whether any may be left."""
        try:
            return next(self._pass, False)
        except Exception as error:
            self._error = error  # for `finish` too, as a user's function may swallow it
            raise

    def finish(self) -> dict[FrameConsumer, StepError]:
        """Show the rest, if a consumer still wants any, and return why some have failed."""
        while not all(consumer.has_had_enough for consumer in self._consumers) and self.advance():
            pass
        self.close()
        if self._error:
            raise self._error
        return self._failures

    def close(self) -> None:
        self._pass.close()

    def failure_of(self, consumer: FrameConsumer) -> StepError | None:
        return self._failures.get(consumer)

    def _run(self, all_units: Iterator[DecodeUnit]) -> Generator[bool, None, None]:
        with ThreadPoolExecutor(_MAX_THREADS) as threads:
            for unit in all_units:
                going_on = [
                    consumer for consumer in self._consumers if consumer not in self._failures
                ]
                if unit.feed:
                    chosen = ((consumer, consumer.choose(unit)) for consumer in going_on)
                    if wants := {consumer: numbers for consumer, numbers in chosen if numbers}:
                        yield from self._begin(unit, wants, threads)
                        yield True
                elif unit.following:
                    for consumer in going_on:
                        for picture in unit.shown:
                            consumer.note_damage(picture)
                else:
                    raise StepError("decode_failed", "The video has no keyframe to start from.")
            self._make_room(1)

    def _begin(
        self, unit: DecodeUnit, wants: _Wants, threads: ThreadPoolExecutor
    ) -> Iterator[bool]:
        branching = [consumer for consumer in wants if isinstance(consumer, BranchingConsumer)]
        may_branch = len(branching) == len(wants) and (self._branched or self._is_long(unit, wants))
        core_count = min(self._parent.ask(WantCores()), _MAX_THREADS) if may_branch else 1
        self._make_room(core_count)
        if core_count == 1:
            yield from self._showing(unit, wants)
            self._mend(unit, wants)
        else:
            branches = {consumer: consumer.branch() for consumer in branching}
            theirs: _Wants = {branch: wants[consumer] for consumer, branch in branches.items()}
            unseen = threads.submit(self._show, unit, theirs)
            self._branched.append(_Branched(unit, branches, unseen))

    def _is_long(self, unit: DecodeUnit, wants: _Wants) -> bool:
        keyframe = unit.feed[0]
        entry = self._job.video.track.entries[keyframe.description - 1]
        picture_count = max(map(max, wants.values())) - keyframe.number + 1
        return picture_count > 1 and picture_count * entry.width * entry.height >= _LEAST_PIXELS

    def _make_room(self, core_count: int) -> None:
        """Wait until a core is free. Only so many branches may wait to be joined."""
        while self._branched:
            running = [each.unseen for each in self._branched if not each.unseen.done()]
            if self._branched[0].unseen.done() or len(self._branched) >= 2 * core_count - 1:
                self._join(self._branched.popleft())
            elif len(running) >= core_count:
                wait(running, return_when=FIRST_COMPLETED)
            else:
                return

    def _join(self, branched: _Branched) -> None:
        unseen = branched.unseen.result()
        for consumer, branch in branched.branches.items():
            consumer.join(branch)
            consumer.damaged_count += branch.damaged_count
        self._mend(branched.unit, {v: unseen[branch] for v, branch in branched.branches.items()})

    @contextmanager
    def _decoder(self) -> Iterator[Decoder]:
        try:
            decoder = self._idle_decoders.pop()
        except IndexError:
            decoder = Decoder(self._source)
        try:
            yield decoder
        finally:
            self._idle_decoders.append(decoder)

    def _show(self, unit: DecodeUnit, wants: _Wants) -> _Wants:
        """Show a unit's pictures, and return those still wanted, which could not be decoded."""
        deque(self._showing(unit, wants), maxlen=0)
        return wants

    def _showing(self, unit: DecodeUnit, wants: _Wants) -> Iterator[bool]:
        with self._decoder() as decoder:
            for picture, frame in decoder.decode(unit, set().union(*wants.values())):
                for consumer, numbers in wants.items():
                    if picture.number in numbers:
                        numbers.remove(picture.number)
                        consumer.see(picture, frame, picture)
                        if frame.is_corrupt:
                            consumer.note_damage(picture)
                yield True

    def _mend(self, unit: DecodeUnit, unseen: _Wants) -> None:
        for consumer, numbers in unseen.items():
            if numbers and consumer not in self._failures:
                missing = [picture for picture in unit.shown if picture.number in numbers]
                with self._decoder() as decoder:
                    self._stand_in(decoder, unit, consumer, missing)

    def _stand_in(
        self,
        decoder: Decoder,
        unit: DecodeUnit,
        consumer: FrameConsumer,
        missing: list[CodedPicture],
    ) -> None:
        # What stays on screen in place of a lost picture is the one before, or else the first.
        for picture in missing:
            consumer.note_damage(picture)
        previous = None
        for current in decoder.decode(unit, {p.number for p in unit.shown}):
            if not consumer.takes_stand_ins:
                return
            while missing and missing[0].start < current[0].start:
                shown, frame = previous or current
                consumer.see(missing.pop(0), frame, shown)
            previous = current
        if previous:
            for picture in missing:
                consumer.see(picture, previous[1], previous[0])
        else:
            at_ms = max(0, self._job.video.clock.to_ms(unit.shown[0].start))
            message = f"No picture from {at_ms} ms up to the next keyframe can be decoded."
            self._failures[consumer] = StepError("decode_failed", message)

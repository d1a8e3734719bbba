"""Makes a clip that has its plan: one file for each camera that has footage."""

from contextlib import suppress
from fractions import Fraction
from functools import partial

from fragline.errors import Refusal
from fragline.mp4.movie import TrackKind
from stepruntime.errors import StepError
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import AUDIO_LEAD_MS, ClipJob, Cut, KeepBody
from stepruntime.worker.bodies import FragmentWriter
from stepruntime.worker.claimer import Claimer
from stepruntime.worker.file_jobs import run_on_files, track_job
from store.clips import making
from store.clips.model import ClipPart, parts_of
from store.custody.content_hash import ContentHasher
from store.database import Transaction
from store.database.schema import ClipRow
from store.files.model import add_warnings, load_file
from store.store import Store


def clipper(store: Store, slot_count: int, lease_ms: int) -> Claimer[ClipRow]:
    return Claimer(store.database, making, partial(_Making, store), slot_count, lease_ms)


class _Making:
    def __init__(self, store: Store, clip: ClipRow) -> None:
        self.claimed, self.claim_count = clip, clip.attempt
        self.log_fields = {"clip_id": clip.id}
        self._store = store

    def renew(self, tx: Transaction, lease_ms: int) -> None:
        making.renew(tx, self.claimed, lease_ms)

    async def run(self, pool: DecoderPool) -> None:
        clip, database, parts = self.claimed, self._store.database, parts_of(self.claimed)
        found = [await database.read(making.telemetry_of, clip, part) for part in parts]
        file_ids = await database.write(making.begin, clip, found)
        for part, file_id in zip(parts, file_ids, strict=True):
            if file_id:
                await self._make(pool, part, file_id)
        # The clip may be kept for longer than its sources, and its manifest names them by hash.
        for source_id in sorted({piece.file_id for part in parts for piece in part.sources}):
            with suppress(Refusal):  # damage elsewhere in a source does not cost the clip
                await ContentHasher(self._store).sha256_of(
                    await database.read(load_file, source_id)
                )
        await database.write(making.finish, clip, file_ids)

    async def _make(self, pool: DecoderPool, part: ClipPart, file_id: str) -> None:
        clip = self.claimed
        hold = partial(making.hold_file, claimed=clip, file_id=file_id)
        bodies = FragmentWriter(self._store, file_id, hold, Fraction(0))

        async def keep(message: object) -> None:
            if isinstance(message, KeepBody):
                await bodies.keep(message.data)

        video, audio = await self._cuts(part, "video"), await self._cuts(part, "audio")
        job = ClipJob(video, audio, clip.to_ms - clip.from_ms)
        (damaged_count,) = await run_on_files(pool, self._store, job, keep)
        if isinstance(damaged_count, StepError):
            raise damaged_count
        if damaged_count:
            message = "Some pictures are damaged in its sources, and are patched or left out."
            await self._store.database.write(
                add_warnings, file_id, [("damaged_frames", message, damaged_count)]
            )

    async def _cuts(self, part: ClipPart, kind: TrackKind) -> list[Cut]:
        # Two keyframes back, as an open GOP or a gradual refresh needs the GOP before.
        lead_ms, keyframes_back = (0, 2) if kind == "video" else (AUDIO_LEAD_MS, 1)
        cuts = []
        for piece in part.sources:
            file = await self._store.database.read(load_file, piece.file_id)
            if file.status == "deleted":
                raise StepError("file_deleted", making.DELETED)
            if track := await track_job(
                self._store, file, kind, piece.start_ms - lead_ms, keyframes_back
            ):
                cuts.append(Cut(track, piece.media_span, piece.from_ms - self.claimed.from_ms))
        return cuts

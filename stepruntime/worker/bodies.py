"""Stores the bodies that a decoder process makes, as a sender's are: verified, then committed."""

import asyncio
import hashlib
from collections.abc import Callable
from fractions import Fraction

from fragline.mp4.movie import Movie
from fragline.mp4.verify import Fragment, Init, verified_body
from store.database import Transaction
from store.database.schema import INIT_INDEX
from store.files import fragments
from store.store import Store, lane_of


class FragmentWriter:
    """`hold` raises if the file is no longer this worker's to write."""

    def __init__(
        self,
        store: Store,
        file_id: str,
        hold: Callable[[Transaction], object],
        zero_s: Fraction | None = None,
    ) -> None:
        self._zero_s = zero_s
        self._store = store
        self._file_id = file_id
        self._hold = hold
        self._movie: Movie | None = None
        self._number = INIT_INDEX

    async def keep(self, data: bytes) -> None:
        """Store the next body: first the init, and then each fragment."""
        file_id, number, database = self._file_id, self._number, self._store.database
        await database.room.wait(len(data))  # or a render would be made and discarded for ever
        sha256, verified = await asyncio.to_thread(_verified, data, self._movie)
        blob = await self._store.put_body(file_id, [data], sha256, lane_of(verified))

        def commit(tx: Transaction) -> fragments.Receipt:
            self._hold(tx)
            if isinstance(verified, Init):
                return fragments.store_init(tx, file_id, blob, verified, self._zero_s)
            return fragments.store_fragment(tx, file_id, number, blob, verified)

        if not (await self._store.commit([blob.extent], commit)).used_blob:
            await self._store.discard([blob.extent])
        self._movie = verified.movie if isinstance(verified, Init) else self._movie
        self._number += 1


def _verified(data: bytes, movie: Movie | None) -> tuple[str, Init | Fragment]:
    return hashlib.sha256(data).hexdigest(), verified_body(data, movie)

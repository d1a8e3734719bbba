"""Finds the recordings from which an unfinished MP4 may take its codec settings."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from itertools import chain, zip_longest

from sqlalchemy import select

from fragline.errors import Refusal
from stepruntime.process.protocol import Lender
from store.database import Reader
from store.database.schema import FileRow, files
from store.errors import BlobMissingError
from store.files.model import (
    check_not_deleted,
    load_file,
    may_lend_settings,
    recording_ids,
    timeline_of,
)
from store.store import Store

_LOOKED_AT = 16  # of those before it, those after it, and the newest


async def untried_lenders(store: Store, file: FileRow, tried: Collection[str]) -> dict[str, Lender]:
    """Return the nearest recording with each set of settings, by a digest of those settings."""
    lenders: dict[str, Lender] = {}
    for other in await store.database.read(_neighbours, file) if file.stream else ():
        with suppress(Refusal, BlobMissingError):  # it was deleted meanwhile, or is damaged
            lender = await _lender_of(store, other)
            entries = [[track.entries for track in it.tracks.values()] for it in lender.movies]
            if (digest := hashlib.sha256(repr(entries).encode()).hexdigest()[:16]) not in tried:
                lenders.setdefault(digest, lender)
    return lenders


def _neighbours(reader: Reader, file: FileRow) -> list[FileRow]:
    sealed = select(files).where(files.c.status.in_(("processing", "ready"))).limit(_LOOKED_AT)
    alike = sealed.filter_by(org_id=file.org_id, stream=file.stream)
    before, after, newest = (
        reader.all(FileRow, query)
        for query in (
            alike.where(files.c.id < file.id).order_by(files.c.id.desc()),
            alike.where(files.c.id > file.id).order_by(files.c.id),
            alike.order_by(files.c.id.desc()),
        )
    )
    nearest_first = [*chain.from_iterable(zip_longest(before, after)), *newest]
    return [other for other in nearest_first if other and may_lend_settings(other)]


async def _lender_of(store: Store, first: FileRow) -> Lender:
    lender = Lender(first.id, [], [])
    for file_id in recording_ids(first):
        file = check_not_deleted(await store.database.read_inline(load_file, file_id))
        video = next(each for each in timeline_of(file).tracks.values() if each.kind == "video")
        ticks = video.decode_end - (video.first_decode_time or 0)
        lender.movies.append(await store.media.movie(file))
        lender.frame_ticks.append(max(1, round(ticks / max(1, video.sample_count))))
    return lender

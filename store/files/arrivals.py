"""The commit of fragments that came by the fragment protocol, many files' at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from fragline.errors import Refusal
from fragline.mp4.verify import Fragment
from store.database import Transaction, runs_on_loop
from store.database.base import IDS
from store.database.schema import FileRow, keys
from store.files import fragments
from store.files.fragments import KeptTimeline, Receipt, StoredBody
from store.files.model import check_usable, lock_file, lock_free_files

_MOST_PLAIN_GROUPS = 8
_REVOKED = select(keys.c.id).where(keys.c.id.in_(IDS), keys.c.revoked_at_ms.is_not(None))


class Arrival(NamedTuple):
    file_id: str
    number: int
    body: StoredBody
    fragment: Fragment
    timeline: KeptTimeline
    key_id: str | None

    @property
    def is_plain(self) -> bool:
        """Return whether it has few rows, and no telemetry, which may date other files too."""
        return len(self.fragment.groups) <= _MOST_PLAIN_GROUPS and not self.body.findings


@runs_on_loop
def store_together(tx: Transaction, plain: Sequence[Arrival]) -> list[Receipt | None]:
    """Store fragments, each of another file. One whose file is locked gets no receipt."""
    _check_keys(tx, plain)
    locked = lock_free_files(tx, [each.file_id for each in plain])
    with tx.gathering():
        return [
            _store(tx, locked[it.file_id], it) if it.file_id in locked else None for it in plain
        ]


def store_alone(tx: Transaction, arrival: Arrival) -> Receipt:
    _check_keys(tx, [arrival])
    return _store(tx, lock_file(tx, arrival.file_id), arrival)


def _check_keys(tx: Transaction, arrivals: Sequence[Arrival]) -> None:
    if tx.all_among(tuple[str], _REVOKED, {each.key_id for each in arrivals if each.key_id}):
        raise Refusal("unauthorized")


def _store(tx: Transaction, file: FileRow, it: Arrival) -> Receipt:
    fragments.check_takes_fragments(check_usable(file))
    return fragments.store_in(tx, file, it.number, it.body, it.fragment, it.timeline)

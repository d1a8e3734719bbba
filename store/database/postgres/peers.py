"""Catches a process whose settings differ from those of its running peers.

Each shows a few bits of their hashes in the name of its lasting connection, which ends with it.
"""

import hashlib
from collections.abc import Mapping

from sqlalchemy import text

from store.database.base import Reader
from store.errors import SetupError

_LABELS = text(
    "SELECT DISTINCT application_name FROM pg_stat_activity "
    "WHERE datname = current_database() AND application_name LIKE 'fragline %'"
)


def label_of(shared_settings: Mapping[str, str]) -> str:
    marks = (
        hashlib.sha256(ascii(each).encode()).hexdigest()[:4] for each in shared_settings.values()
    )
    return " ".join(("fragline", *marks))


def check_peers(reader: Reader, shared_settings: Mapping[str, str]) -> None:
    own = label_of(shared_settings).split()[1:]
    for label in reader.values(str, _LABELS):
        for name, mark, other in zip(shared_settings, own, label.split()[1:], strict=False):
            if mark != other:
                raise SetupError(
                    f"{name} differs from that of a process running on this database. "
                    "Make them the same, or stop the others first."
                )

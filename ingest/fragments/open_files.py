"""What a receiver remembers of a file between fragments, which spares the next three reads.

None of it is relied on. The commit looks at the file and the key again, so any receiver can take
any fragment, and a revoked key stores nothing.
"""

from typing import NamedTuple

from fragline.mp4.movie import Movie
from store.database.schema import KeyRow
from store.files.fragments import KeptTimeline

MOST_OPEN_FILES = 4096


class Sender(NamedTuple):
    key: KeyRow
    header_sha256: bytes | None  # of its `Authorization`, if the same will open the file again


class OpenFile(NamedTuple):
    org_id: str
    movie: Movie
    next_number: int
    timeline: KeptTimeline
    sender: Sender | None

"""Reads a folder as a camera's card: what each recording's place and name say of it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fragline.cards.layouts import Layout
from fragline.cards.names import Named
from fragline.cards.zones import fold_of, readings_of, zone_of
from fragline.upload.card import as_text, modified_at, name_at
from fragline.upload.length import length_ms_of
from fragline.upload.local_file import read_at
from fragline.upload.transfer import Facts

_LONGEST_PATH = 1024


@dataclass
class Card:
    root: Path
    told: Facts  # by the user, of every recording
    pattern: Layout | None = None
    _repeated: list[Named] = field(default_factory=list)  # names in the hour that comes twice

    def named(self, path: Path) -> Named:
        return name_at(path, self.pattern)

    def note_names(self, names: Iterable[Named]) -> None:
        zone = zone_of(self.told.timezone or "UTC")
        local = ((each, each.time) for each in names if each.time and not each.time.tzinfo)
        self._repeated = [each for each, time in local if readings_of(time, zone)[1:]]

    def kind_of(self, named: Named) -> str | None:
        return (self.told.labels or {}).get("kind", named.kind)

    def path_of(self, path: Path) -> str:
        return as_text(path.relative_to(self.root))[-_LONGEST_PATH:]

    def facts_of(self, path: Path) -> Facts:
        """Return what is known of a recording without opening it."""
        named, zone = self.named(path), zone_of(self.told.timezone or "UTC")
        time, fold = named.time, fold_of(named, self._repeated, zone)
        if time and fold is not None:
            time = readings_of(time, zone)[fold]
        return self.told._replace(
            # The server knows the same layouts, and a camera that is told is part of the request.
            camera=self.told.camera or (named.camera if self.pattern else None),
            path=self.path_of(path),
            kind=named.kind,
            named_at=time.isoformat() if time else None,
        )

    def facts_with_end(self, path: Path, descriptor: int) -> Facts:
        status = os.fstat(descriptor)
        length_ms = length_ms_of(partial(read_at, descriptor), status.st_size)
        ended_at = modified_at(status.st_mtime)
        return self.facts_of(path)._replace(modified_at=ended_at, length_ms=length_ms)

"""A file's `telemetry` column: which sources it has, and which of them is used. No I/O."""

from dataclasses import dataclass, field
from typing import Any, Self

from store.telemetry.findings import Pace


@dataclass
class Source:
    """A format within the recording, or one sidecar."""

    format: str
    is_sidecar: bool = False
    is_rough: bool = False
    is_utc: bool = False
    first_at_ms: int | None = None  # of a log that only its times place
    fix_count: int = 0
    acceleration_count: int = 0
    end_ms: int = 0  # past its last reading
    pace: Pace = field(default_factory=Pace)
    is_known: bool = False  # some of it could be read


@dataclass
class Sources:
    by_key: dict[str, Source] = field(default_factory=dict)
    chunk_count: int = 0

    @classmethod
    def load(cls, stored: dict[str, Any] | None) -> Self:
        if stored is None:
            return cls()
        loaded = {k: Source(**s | {"pace": Pace(*s["pace"])}) for k, s in stored["by_key"].items()}
        return cls(loaded, stored["chunk_count"])

    def dump(self) -> dict[str, Any]:
        by_key = {key: vars(each) | {"pace": list(each.pace)} for key, each in self.by_key.items()}
        return {"by_key": by_key, "chunk_count": self.chunk_count}

    def of(self, key: str, format_name: str) -> Source:
        """Return the source with that key, which is added if it is new."""
        return self.by_key.get(key) or self.by_key.setdefault(key, Source(format_name))

    def best_for(self, count: str) -> str | None:
        """Return the key of the source of `fix_count` or `acceleration_count`.

        A sidecar is there before the media, so to prefer it gives every window the same source.
        """
        having = {key: each for key, each in self.by_key.items() if getattr(each, count)}

        def worth(key: str) -> tuple[bool, int]:
            return not having[key].is_rough, having[key].is_sidecar * getattr(having[key], count)

        return max(having, key=worth, default=None)

    @property
    def has_route(self) -> bool:
        return any(each.fix_count and not each.is_rough for each in self.by_key.values())

    @property
    def keeps_up(self) -> bool:
        """Return whether its telemetry is known as far as its media, with none left to its end."""
        others = (each for each in self.by_key.values() if not (each.is_sidecar or each.is_rough))
        return self.has_route or any(each.is_known for each in others)

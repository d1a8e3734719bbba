"""What a sender can see of a recording on its own machine: its name, its zone and its sidecars."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import tzlocal

from fragline.cards.layouts import Layout
from fragline.cards.names import Named, read_name
from fragline.cards.sidecars import MAX_SIDECAR_BYTES, Sidecars
from fragline.cards.zones import zone_of
from fragline.errors import FraglineError, MediaError

_YEAR_2200_S = 7_258_118_400


def machine_zone() -> str:
    """Return the name of this machine's time zone, or its offset now if it has no name."""
    now = datetime.now(UTC).astimezone()
    with suppress(FraglineError, LookupError, ValueError, OSError):
        name = os.environ.get("TZ", "").lstrip(":") or tzlocal.get_localzone_name()
        if name and now.astimezone(zone_of(name)).utcoffset() == now.utcoffset():
            return name
    return now.isoformat()[-6:]


def as_text(name: str | Path) -> str:
    """Return a name on disk, which may hold bytes that are no text, with slashes."""
    return os.fsencode(Path(name).as_posix()).decode(errors="replace")


def name_at(path: Path, pattern: Layout | None = None) -> Named:
    return read_name(as_text(path.absolute()), pattern)


def modified_at(modified_s: float) -> datetime | None:
    # A clock that was never set can be before 1970.
    return datetime.fromtimestamp(modified_s, UTC) if 0 < modified_s < _YEAR_2200_S else None


def sidecars_beside(path: Path) -> Sequence[Path]:
    try:
        names = Sidecars(each.name for each in path.parent.iterdir()).of(path.name)
    except OSError:  # a folder may let its files be read, and not be listed
        return []
    return [each for name in names if (each := path.with_name(name)).is_file()]


def read_sidecar(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SIDECAR_BYTES + 1)
    except OSError as error:
        raise MediaError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_SIDECAR_BYTES:
        raise MediaError(f"{path} is over the {MAX_SIDECAR_BYTES >> 20} MiB of a sidecar.")
    return data

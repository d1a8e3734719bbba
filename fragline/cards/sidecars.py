"""Which files beside a recording go with it."""

import re
from collections import defaultdict
from collections.abc import Iterable

MAX_SIDECAR_BYTES = 32 << 20

_SUFFIXES = ("gps", "3gf", "nmea", "srt", "gpx")
_OF_FOLDER = "event.json"  # Tesla's, which is about every clip beside it
_BLACKVUE = re.compile(r"(\d{8}_\d{6}_[a-z])[frio][ls]?")  # whose sidecars have no camera's letter


class Sidecars:
    """Those among the names in one folder."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem = defaultdict[str, list[str]](list)
        for name in sorted(names):
            stem, _, suffix = name.lower().rpartition(".")
            if name.lower() == _OF_FOLDER:
                self._by_stem["/"].append(name)
            elif suffix in _SUFFIXES and not name.startswith("."):
                self._by_stem[stem].append(name)

    def of(self, recording: str) -> list[str]:
        stems = [recording.lower().rpartition(".")[0], recording.lower(), "/"]
        stems += [shared[1]] if (shared := _BLACKVUE.fullmatch(stems[0])) else []
        return [name for stem in stems for name in self._by_stem.get(stem, ())]

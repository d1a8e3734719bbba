"""`fragline sync --dry-run`: how each file on a card is read. It asks no server."""

from datetime import datetime
from typing import Any

from fragline.cards.zones import readings_of, zone_of
from fragline.cli.output import print_json, print_rows, printable
from fragline.sync.folder import Folder, Found, in_order

_COLUMNS = ("path", "layout", "camera", "kind", "time", "sidecars")


def show_card(folder: Folder, as_json: bool) -> None:
    folder.look()
    rows = [_read(folder, found) for found in in_order([*folder.found.values()])]
    passed_over = [printable(folder.card.path_of(path)) for path in sorted(folder.passed_over)]
    if as_json:
        for row in rows:
            print_json({"event": "recording", **row}, on_one_line=True)
        for path in passed_over:
            print_json({"event": "passed_over", "path": path}, on_one_line=True)
        return
    cells = [row | {"sidecars": " ".join(row["sidecars"])} for row in rows]
    cells = [row | {"time": row["time"] or "from the file"} for row in cells]
    lines = [[row[name] or "-" for name in _COLUMNS] for row in cells]
    others = [[path, "passed over", *[""] * (len(_COLUMNS) - 2)] for path in passed_over]
    print_rows([[name.upper() for name in _COLUMNS], *lines, *others])


def _read(folder: Folder, found: Found) -> dict[str, Any]:
    facts = folder.card.facts_of(found.path)
    time = datetime.fromisoformat(facts.named_at) if facts.named_at else None
    if time and not time.tzinfo:
        time = readings_of(time, zone_of(facts.timezone or "UTC"))[0]
    return {
        "path": printable(facts.path or ""),
        "layout": found.named.make or None,
        "camera": facts.camera or found.named.camera,
        "kind": (facts.labels or {}).get("kind", facts.kind),
        "time": time and time.isoformat(),
        "sidecars": [printable(path.name) for path in found.sidecars],
    }

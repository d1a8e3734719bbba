"""The rows that have a target, as an SVG: how far each is past it, or short of it."""

import math
from collections.abc import Sequence
from html import escape

from bench.harness.rows import Row

_WIDTH, _TOP, _ROW_HEIGHT = 1020, 46, 38
_TARGET_X, _PX_PER_DOUBLING, _LONGEST_BAR = 690, 70, 190
_HOLDS, _MISSED, _INK, _FAINT = "#2a7f62", "#c2410c", "#1f2328", "#59636e"


def chart(rows: Sequence[Row]) -> str:
    shown = [row for row in rows if row.margin]
    height = _TOP + _ROW_HEIGHT * len(shown) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img" '
        'font-family="sans-serif" font-size="13">',
        "<title>Each measured ratio against its target</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for doublings, label in ((-2, "¼"), (-1, "½"), (0, "the target"), (1, "2×"), (2, "4× better")):  # noqa: RUF001
        x, colour = _TARGET_X + doublings * _PX_PER_DOUBLING, "#d1d9e0" if doublings else _INK
        parts.append(f'<path d="M{x} {_TOP - 12}V{height - 8}" stroke="{colour}"/>')
        parts.append(_text(x, _TOP - 20, label, _FAINT, "middle"))
    for number, row in enumerate(shown):
        parts += _bar(row, _TOP + number * _ROW_HEIGHT)
    return "\n".join([*parts, "</svg>\n"])


def _bar(row: Row, y: int) -> list[str]:
    assert row.margin
    length = max(-_LONGEST_BAR, min(_LONGEST_BAR, round(math.log2(row.margin) * _PX_PER_DOUBLING)))
    colour = _HOLDS if row.reaches(row.target) else _MISSED
    place = f'x="{_TARGET_X + min(0, length)}" y="{y + 4}" width="{max(2, abs(length))}"'
    return [
        _text(12, y + 10, row.what, _INK),
        _text(
            12, y + 25, f"beside {row.peer}; " * bool(row.peer) + f"target {row.target:g}", _FAINT
        ),
        f'<rect {place} height="18" fill="{colour}"/>',
        _text(_TARGET_X + max(0, length) + 6, y + 18, row.told_ratio, colour),
    ]


def _text(x: int, y: int, words: str, colour: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}">{escape(words)}</text>'

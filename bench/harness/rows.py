"""A row of the table: Fragline's figure beside a peer's, and whether their ratio is good enough."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

# How a row's ratio is taken, and which way is better.
Sense = Literal["times as much", "times less", "within", "at most"]  # the last needs no peer


@dataclass(frozen=True)
class Row:
    what: str
    unit: str
    ours: Sequence[float]  # one figure for each round
    peer: str
    theirs: Sequence[float]  # none if the peer is not installed
    sense: Sense
    target: float | None = None  # none if the row is only reported
    goal: float | None = None

    @property
    def ratio(self) -> float | None:
        if self.sense == "at most":
            return median(self.ours)
        if not (self.ours and self.theirs):
            return None
        ours, theirs = median(self.ours), median(self.theirs)
        return theirs / ours if self.sense == "times less" else ours / theirs

    @property
    def told_ratio(self) -> str:
        words = "times" if self.sense == "within" else self.sense
        is_none = self.ratio is None or self.sense == "at most"
        return "" if is_none else f"{_short(self.ratio or 0)} {words}"

    @property
    def is_lower_better(self) -> bool:
        return self.sense in ("within", "at most")

    @property
    def margin(self) -> float | None:
        """How many times better than its target it is."""
        if not (self.ratio and self.target):
            return None
        return self.target / self.ratio if self.is_lower_better else self.ratio / self.target

    def reaches(self, mark: float | None) -> bool:
        if self.ratio is None or mark is None:
            return False
        return self.ratio <= mark if self.is_lower_better else self.ratio >= mark

    @property
    def verdict(self) -> str:
        if self.ratio is None:
            return "not measured"
        if self.reaches(self.goal):
            return "goal met"
        if self.target is None:
            return "reported"
        return "holds" if self.reaches(self.target) else "MISSED"


def table(rows: Sequence[Row]) -> str:
    """In Markdown. A figure is the median of its rounds, with the least and the most."""
    heads = ("Row", "Fragline", "Beside", "Theirs", "Ratio", "Target", "Goal", "Verdict")
    lines = [heads, ("---",) * len(heads), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row) -> tuple[str, ...]:
    marks = ("" if mark is None else f"{mark:g}" for mark in (row.target, row.goal))
    figures = (_spread(row.ours), row.peer, _spread(row.theirs))
    return (f"{row.what}, {row.unit}", *figures, row.told_ratio, *marks, row.verdict)


def _spread(rounds: Sequence[float]) -> str:
    if len(rounds) < 2:
        return "".join(map(_short, rounds))
    return f"{_short(median(rounds))} ({_short(min(rounds))} to {_short(max(rounds))})"


def _short(figure: float) -> str:
    return f"{figure:.{0 if figure >= 100 else 1 if figure >= 10 else 2}f}"

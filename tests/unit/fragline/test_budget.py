from contextlib import closing
from datetime import UTC, datetime

import pytest

from fragline.sync import budget as module
from fragline.sync.budget import Budget, OverBudgetError
from fragline.sync.ledger import Ledger
from fragline.sync.turns import Priority, Turns


@pytest.fixture
def set_clock(monkeypatch):
    class Clock:
        today = None

        @classmethod
        def now(cls, zone):
            return datetime.fromisoformat(cls.today).replace(tzinfo=zone)

    monkeypatch.setattr(module, "datetime", Clock)
    return lambda today: setattr(Clock, "today", today)


def test_a_month_survives_a_power_cut_and_a_wrong_clock_and_then_begins_anew(tmp_path, set_clock):
    set_clock("2026-03-31")
    with closing(Ledger(tmp_path / "state")) as ledger:
        with Budget(ledger, 10**7, UTC).reserving(7 * 10**6):
            budget = Budget(ledger, 10**7, UTC)  # as after a cut while that was being sent
        for today in ("2026-03-31", "1970-01-01", "2026-02-28", "2026-03-31"):
            set_clock(today)
            assert (
                budget.fits(10**6, Priority.EVENT),
                budget.fits(2 * 10**6, Priority.REQUEST),
            ) == (False, True)
        with Turns().taking(Priority.REST), pytest.raises(OverBudgetError), budget.reserving(10**6):
            pass
        set_clock("2026-04-01")
        assert (budget.month, budget.used_bytes) == ("2026-04", 0)
        for today in ("2036-01-01", "2026-04-02"):
            set_clock(today)
            assert budget.month == today[:7]

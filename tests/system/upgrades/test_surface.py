"""Names may be added, and none may go."""

import subprocess

import pytest

import fragline
from api.http import app
from fragline import errors
from tests.system.upgrades.releases import RELEASED_COMMITS, ROOT
from tests.system.upgrades.surface import SNAPSHOT, breaks, surface

pytestmark = [pytest.mark.embedded_only, pytest.mark.usefixtures("no_outside_settings")]


def test_all_that_the_snapshot_lists_is_still_offered():
    assert breaks(set(SNAPSHOT.read_text().splitlines()), surface()) == []


@pytest.mark.heavy
@pytest.mark.parametrize("commit", RELEASED_COMMITS)
def test_all_that_a_release_offered_is_still_offered(code_of, commit):
    """Renewing the snapshot cannot hide a loss from this one."""
    code_of(commit)  # which skips the test in a clone without that commit
    names = subprocess.check_output(["git", "ls-tree", "-r", "--name-only", commit], cwd=ROOT)
    (path,) = (name for name in names.decode().splitlines() if name.endswith("/surface.txt"))
    printed = subprocess.check_output(["git", "show", f"{commit}:{path}"], cwd=ROOT, text=True)
    assert breaks(set(printed.splitlines()), surface()) == []


def test_a_loss_or_a_new_demand_is_a_break_and_an_addition_is_none(monkeypatch):
    def offering(function):
        monkeypatch.setattr(fragline, "verify_webhook", function, raising=False)
        return surface()

    before = offering(lambda secret, body, limit=1: None)
    monkeypatch.setitem(errors.ERRORS, "brand_new", (400, ""))
    assert breaks(before, offering(lambda secret, body=b"", limit=1, more=2: None)) == []

    monkeypatch.delitem(errors.ERRORS, "file_sealed")
    monkeypatch.setattr(app, "ROUTES", [r for r in app.ROUTES if not r.path.endswith("/seal")])
    assert breaks(before, offering(lambda secret, *, body, limit: None)) == [
        "gone: error file_sealed 409",
        "gone: python verify_webhook takes body in place 1",
        "gone: python verify_webhook takes limit in place 2",
        "gone: route POST /api/v1/files/{}/seal",
        "new: python verify_webhook needs limit",
    ]

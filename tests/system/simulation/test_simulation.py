import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.rules import readiness
from store.blobs import packs
from store.database.sqlite.writer import Writer
from tests.system.simulation.plan import draw_plan
from tests.system.simulation.simulate import simulate

pytestmark = pytest.mark.embedded_only


def simulation(*arguments):
    command = [sys.executable, "-m", "tests.system.simulation", *map(str, arguments)]
    finished = subprocess.run(
        command, cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.heavy
@pytest.mark.timeout(300)
def test_the_first_seeds_keep_every_promise():
    assert "40 of 40 seeds passed" in simulation("--count", 40, "--jobs", 2)


@pytest.mark.heavy
def test_a_seed_repeats_to_the_millisecond():
    trace = simulation("--trace", 12)
    assert "commits store_together" in trace
    assert simulation("--trace", 12) == trace


def test_it_sees_a_writer_that_answers_for_a_group_that_failed(monkeypatch):
    answer = Writer._answer

    def as_if_committed(writer, group, done):
        for write in group:
            write.error = None if write.result else write.error
        answer(writer, group, done)

    monkeypatch.setattr(Writer, "_answer", as_if_committed)
    lost = "Nothing that was acknowledged is lost."
    assert any(lost in simulate(seed).violations for seed in range(40))


@pytest.mark.heavy
@pytest.mark.parametrize("sync", ["sync_data", "sync_folder"])
def test_it_sees_a_pack_that_is_not_synced(monkeypatch, sync):
    monkeypatch.setattr(packs, sync, lambda _: None)
    seeds = (seed for seed in range(100) if draw_plan(seed).faults.power_cut)
    lost = "Nothing that was acknowledged is lost."
    assert any(lost in simulate(seed).violations for seed in seeds)


def test_it_sees_a_scheduler_that_does_not_wait(monkeypatch):
    monkeypatch.setattr(readiness, "judge", lambda *_: readiness.Verdict.START)
    early = "No window starts before those that it needs have finished."
    assert any(early in simulate(seed).violations for seed in range(20))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("stepruntime.worker.step_request.state_before", lambda *_: "null"),
        ("scheduler.control.retry._after_first_change", lambda *_: []),
    ],
    ids=["is given no state", "keeps later windows at a retry"],
)
def test_it_sees_an_ordered_step_that(monkeypatch, target, fault):
    monkeypatch.setattr(target, fault)
    plans = map(draw_plan, range(3000))
    with_order = (plan for plan in plans if any(s.is_ordered and s.shape for s in plan.steps))
    seeds = (plan.seed for plan in with_order if any(file.has_late_audio for file in plan.files))
    violations = (each for seed in seeds for each in simulate(seed).violations)
    assert any(each.startswith("A run ends as the model does") for each in violations)

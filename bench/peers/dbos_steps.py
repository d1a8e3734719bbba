"""DBOS workflows of steps that do nothing. It runs in DBOS's own environment, not in Fragline's.

`python dbos_steps.py DATABASE_URL` says its settings. Then it takes lines of `WORKFLOWS STEPS`,
and answers each with the seconds that they took.
"""

import sys
import time
from importlib.metadata import version

import sqlalchemy
from dbos import DBOS  # type: ignore[import-not-found]


def _nothing() -> None:
    pass


def _steps(count: int) -> None:
    for _ in range(count):
        _step()


_step = DBOS.step()(_nothing)
_workflow = DBOS.workflow()(_steps)


def _durability(url: str) -> str:
    """Switches SQLite to a write-ahead log, which DBOS leaves off, and Fragline has on."""
    with sqlalchemy.create_engine(url).connect() as connection:
        ask = connection.exec_driver_sql
        if url.startswith("sqlite"):
            assert ask("PRAGMA journal_mode=WAL").scalar() == "wal"
            assert ask("PRAGMA synchronous").scalar() == 2
            return "journal_mode=WAL, synchronous=FULL"
        names = ("fsync", "synchronous_commit")
        return ", ".join(f"{name}={ask(f'SHOW {name}').scalar()}" for name in names)


def _elapsed_s(workflows: int, steps: int) -> float:
    started_s = time.perf_counter()
    handles = [DBOS.start_workflow(_workflow, steps) for _ in range(workflows)]
    for handle in handles:
        handle.get_result()
    elapsed_s = time.perf_counter() - started_s
    assert all(len(DBOS.list_workflow_steps(each.workflow_id)) == steps for each in handles)
    return elapsed_s


def main(url: str) -> None:
    durability = _durability(url.replace("postgresql:", "postgresql+psycopg:"))
    pool = int(sys.argv[2])
    settings = {"system_database_url": url, "sys_db_pool_size": pool, "log_level": "ERROR"}
    DBOS(config={"name": "bench", **settings})
    DBOS.launch()
    print(f"DBOS {version('dbos')}, {durability}, a pool of {pool}", flush=True)
    for line in sys.stdin:
        print(_elapsed_s(*map(int, line.split())), flush=True)
    DBOS.destroy()


if __name__ == "__main__":
    main(sys.argv[1])

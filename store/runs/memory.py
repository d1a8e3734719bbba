"""The state that an ordered step hands from window to window, and on to the next file.

A window's state is in its task's row, so it commits with the result. Only the latest is kept,
and the last before each window that failed, from which a retry goes on.
"""

from sqlalchemy import bindparam, func, select

from fragline.validation import MAX_SAFE_INTEGER
from store.database import Reader, Transaction
from store.database.schema import first_states, tasks

_OF_STEP = tasks.c.step_id == bindparam("step_id")
_LAST_KEPT = (
    select(tasks.c.core_start_ms)
    .where(_OF_STEP, tasks.c.state.is_not(None), tasks.c.core_start_ms < bindparam("before_ms"))
    .where(tasks.c.status + "" == "succeeded")  # the sum keeps it on the index of states
    .order_by(tasks.c.core_start_ms.desc())
    .limit(1)
)
_STATE = select(
    func.coalesce(
        _LAST_KEPT.with_only_columns(tasks.c.state).scalar_subquery(),
        select(first_states.c.state).filter_by(step_id=bindparam("step_id")).scalar_subquery(),
    )
)
_FAILED_SINCE = select(tasks.c.core_start_ms).where(
    _OF_STEP, tasks.c.status == "failed", tasks.c.core_start_ms > bindparam("since_ms")
)


def state_before(reader: Reader, step_id: str, before_ms: int = MAX_SAFE_INTEGER) -> str:
    """Return, as JSON, the state that a window starts from. By default, that which a step left."""
    return reader.value(_STATE, step_id=step_id, before_ms=before_ms) or "null"


def last_kept_ms(reader: Reader, step_id: str, before_ms: int = MAX_SAFE_INTEGER) -> int | None:
    """Return where the core starts of the last window that still has the state it returned."""
    found: int | None = reader.value(_LAST_KEPT, step_id=step_id, before_ms=before_ms)
    return found


def forget_earlier(tx: Transaction, step_id: str, core_start_ms: int) -> None:
    """Drop the state that this window's has replaced, if it returned one."""
    if last_kept_ms(tx, step_id) != core_start_ms:
        return
    earlier_ms = last_kept_ms(tx, step_id, core_start_ms)
    if earlier_ms is not None and not tx.exists(
        _FAILED_SINCE, step_id=step_id, since_ms=earlier_ms
    ):
        tx.update(tasks, step_id, earlier_ms, state=None)

"""What the fork server imports, so that the processes that it forks need not."""

import gc
import os
from importlib import import_module

_IMPORTED_BY_COMMANDS = (
    "api.commands",
    "api.engine",
    "alembic.command",
    "store.blobs.s3",
    "store.database.postgres",
    "store.events.kafka",
)

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as for any decoder process
gc.disable()
MAINS = {
    "fragline": import_module("fragline.cli.main").main,
    "stepruntime.child": import_module("stepruntime.child").main,
}
for _name in _IMPORTED_BY_COMMANDS:
    import_module(_name)
gc.freeze()
gc.enable()

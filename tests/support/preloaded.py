"""What the fork server imports, so that the processes that it forks need not."""

import errno
import gc
import os
from importlib import import_module
from multiprocessing import reduction

_IMPORTED_BY_COMMANDS = (
    "api.commands",
    "api.server.engine",
    "alembic.command",
    "stepruntime.steps.video_job",
    "store.blobs.s3",
    "store.database.postgres.database",
    "store.events.kafka",
)
_receive_descriptors = reduction.recvfds


def _receive_unless_killed(connection, count):
    """A server that is killed as it asks for a decoder would take the fork server with it."""
    try:
        return _receive_descriptors(connection, count)
    except (EOFError, ConnectionError):
        raise OSError(errno.ECONNABORTED, "The one error that its loop outlasts") from None


reduction.recvfds = _receive_unless_killed
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as for any decoder process
gc.disable()
MAINS = {
    "fragline": import_module("fragline.cli.main").main,
    "stepruntime.process.child": import_module("stepruntime.process.child").main,
}
for _name in _IMPORTED_BY_COMMANDS:
    import_module(_name)
gc.freeze()
gc.enable()

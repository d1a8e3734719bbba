"""The command and the decoder in real processes, forked from one that has done their imports.

Importing takes a server nearly two seconds of CPU, and the tests start hundreds of processes.
"""

import asyncio
import multiprocessing
import os
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import ExitStack, suppress
from importlib import import_module
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path

# A server with this variable gets its decoders from the fork server too, as its siblings.
FORK_DECODERS = "TEST_FORK_DECODERS"
# This variable names a file that says by how many days the process's wall clock is ahead.
CLOCK_FILE = "PYTEST_CLOCK_FILE"

_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = "tests.support.preloaded"
_PYTHON = (sys.executable, "-P", "-m")
_MODULES = ("fragline", "stepruntime.process.child")
# Variables that are set alike, or that no import reads.
_HARMLESS = ("FRAGLINE_", "AWS_", "PYTEST_", "OPENBLAS_", "XDG_STATE_HOME", FORK_DECODERS)
_OPTIONS = {"cwd", "stdin", "stdout", "stderr", "limit", "start_new_session"}


def start_fork_server():
    """Gives a stand-in for `asyncio.create_subprocess_exec`, which forks where that is the same."""
    _CONTEXT.set_forkserver_preload([_PRELOADED])
    forkserver.ensure_running()
    return _forking_exec()


def _forking_exec():
    execute, variables_at_import = asyncio.create_subprocess_exec, _of_imports(os.environ)

    async def create_subprocess_exec(*command, env=None, **options):
        variables = dict(os.environ if env is None else env)
        is_ours = command[:3] == _PYTHON and command[3] in _MODULES
        if is_ours and _of_imports(variables) == variables_at_import and {*options} <= _OPTIONS:
            return await _fork([*map(os.fspath, command[3:])], variables, **options)
        return await execute(*command, env=env, **options)

    return create_subprocess_exec


def _of_imports(variables):
    return {name: text for name, text in variables.items() if not name.startswith(_HARMLESS)}


async def _fork(words, variables, stdin=None, stdout=None, stderr=None, limit=1 << 16, **options):
    ours, theirs = [], []
    with ExitStack() as closing:
        for number, stream in enumerate((stdin, stdout, stderr)):
            if stream == PIPE:
                ends = os.pipe()
                own, other = ends if number else reversed(ends)
            else:
                own, other = None, _descriptor(stream, number)
            ours.append(own)
            # multiprocessing hands the descriptor of a connection to the child.
            theirs.append(closing.enter_context(Connection(other)))
        if FORK_DECODERS in variables:
            options["fork_server"] = _whereabouts()
        process = _CONTEXT.Process(
            target=_run_module, args=(words, variables, theirs), kwargs=options, daemon=True
        )
        process.start()
    streams = [
        None if each is None else await (_reader(each, limit) if number else _writer(each))
        for number, each in enumerate(ours)
    ]
    return Forked(process, *streams)


def _descriptor(stream, number):
    if stream == DEVNULL:
        return os.open(os.devnull, os.O_RDWR)
    return os.dup(stream.fileno() if stream else number)


def _whereabouts():
    known = vars(forkserver._forkserver).items()
    return {name: value for name, value in known if name.endswith(("_address", "_authkey"))}


def _share(fork_server):
    """multiprocessing has no public way for a fork to use the server that made it."""
    vars(forkserver._forkserver).update(fork_server, ensure_running=lambda: None)
    forkserver.ensure_running = lambda: None
    multiprocessing.current_process()._config["daemon"] = False
    asyncio.create_subprocess_exec = _forking_exec()


def _run_module(words, variables, streams, cwd=None, start_new_session=False, fork_server=None):
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    main = import_module(_PRELOADED).MAINS[words[0]]
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd or os.curdir)
    if start_new_session:
        os.setsid()
    if fork_server:
        _share(fork_server)
    if CLOCK_FILE in variables:
        true_ns, days = time.time_ns, Path(variables[CLOCK_FILE])
        time.time_ns = lambda: true_ns() + int(days.read_text()) * 86_400 * 10**9
    sys.argv = words
    main()


async def _reader(descriptor, limit):
    reader = asyncio.StreamReader(limit)
    pipe = os.fdopen(descriptor, "rb", 0)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    return reader


async def _writer(descriptor):
    loop, pipe = asyncio.get_running_loop(), os.fdopen(descriptor, "wb", 0)
    ends = await loop.connect_write_pipe(lambda: asyncio.StreamReaderProtocol(None), pipe)
    return asyncio.StreamWriter(*ends, None, loop)


class Forked:
    """Stands where an `asyncio.subprocess.Process` would."""

    def __init__(self, process, stdin, stdout, stderr):
        self.pid, self.returncode = process.pid, None
        self.stdin, self.stdout, self.stderr = stdin, stdout, stderr
        self._process, self._has_ended = process, asyncio.Event()
        asyncio.get_running_loop().add_reader(process.sentinel, self._note_end)

    def _note_end(self):
        asyncio.get_running_loop().remove_reader(self._process.sentinel)
        self._process.join()
        self.returncode = self._process.exitcode
        self._process.close()
        self._has_ended.set()

    async def wait(self):
        await self._has_ended.wait()
        return self.returncode

    def send_signal(self, number):
        if self.returncode is not None:
            raise ProcessLookupError
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    async def communicate(self, data=None):
        if self.stdin:
            self.stdin.write(data or b"")
            self.stdin.close()
        reads = (each.read() if each else asyncio.sleep(0) for each in (self.stdout, self.stderr))
        out, err = await asyncio.gather(*reads)
        await self.wait()
        return out, err

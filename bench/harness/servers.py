"""Servers in processes of their own, on loopback."""

import asyncio
import base64
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.harness.media import FOLDER

DATA = "<data>"
ROLES = ("api", "ingest", "windower", "scheduler", "worker")


@dataclass
class Server:
    url: str
    key: str
    process: psutil.Process
    log: Path
    data: Path

    def with_children(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_s(self) -> float:
        return cpu_s_of(self.with_children())

    def resident_mb(self) -> list[float]:
        """Of each of its processes."""
        return [each.memory_info().rss / 1e6 for each in self.with_children()]

    async def settle(self) -> None:
        """Waits, for at most 10 s, until it has done the work that follows its answers."""
        for _ in range(100):
            before_s = self.cpu_s()
            await asyncio.sleep(0.1)
            if self.cpu_s() - before_s < 0.015:  # the clock ticks each 10 ms
                return


def cpu_s_of(processes: list[psutil.Process]) -> float:
    """With that of their children that have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in processes)


def digest_header(body: bytes) -> dict[str, str]:
    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    return {"Content-Digest": f"sha-256=:{digest}:"}


def put_headers(key: str, body: bytes) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} | digest_header(body)


def serving(
    *arguments: str, variables: Mapping[str, str] | None = None
) -> AbstractAsyncContextManager[Server]:
    """Runs `python -m ARGUMENTS`."""
    return running(sys.executable, "-m", *arguments, variables=variables)


@asynccontextmanager
async def running(
    *command: str | Path, variables: Mapping[str, str] | None = None
) -> AsyncIterator[Server]:
    """Gives it a new data folder, as FRAGLINE_DATA and in place of the argument DATA.

    The folder is on disk: /tmp may be memory.
    """
    FOLDER.mkdir(parents=True, exist_ok=True)
    inherited = {
        name: text
        for name, text in os.environ.items()
        if not name.startswith(("FRAGLINE_", "AWS_"))
    }
    with tempfile.TemporaryDirectory(dir=FOLDER) as data, tempfile.NamedTemporaryFile() as log:
        environment = {**inherited, "FRAGLINE_DATA": data, **(variables or {})}
        words = (data if word == DATA else word for word in command)
        process = await asyncio.create_subprocess_exec(
            *words, env=environment, stdout=log, stderr=log
        )
        try:
            yield await _once_listening(process, Path(log.name), Path(data))
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()


async def _once_listening(process: asyncio.subprocess.Process, log: Path, data: Path) -> Server:
    while True:
        said = await asyncio.to_thread(log.read_text)
        if url := re.search(r"(?:Listening on|upload files to:|^API:) (\S+)\s", said, re.M):
            key = re.search(r"^ef_\w+$", said, re.M)
            return Server(url[1], key[0] if key else "", psutil.Process(process.pid), log, data)
        if process.returncode is not None:
            raise RuntimeError(f"The server did not start:\n{said}")
        await asyncio.sleep(0.05)


FRAGLINE = ("fragline", "serve", "--port", "0")

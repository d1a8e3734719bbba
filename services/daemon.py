"""A service as a process that outlives whoever started it."""

import asyncio
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

import psutil

from services.site import Site

_START_LIMIT_S = 120
_STOP_LIMIT_S = 30


class Daemon(ABC):
    name: ClassVar[str]
    stop_signal = signal.SIGTERM

    def __init__(self, site: Site) -> None:
        self.site = site
        self.folder = site.path(self.name)
        self._log = site.path(f"{self.name}.log")
        self._pid_file = site.path(f"{self.name}.pid")

    @abstractmethod
    def prepare(self) -> None:
        """Once, before the first start."""

    @abstractmethod
    def command(self) -> list[object]: ...

    @abstractmethod
    async def greet(self) -> None:
        """Raise unless it can be used."""

    def process_options(self) -> dict[str, Any]:
        return {}

    async def start(self) -> None:
        """Returns once it answers. One that is running is left so."""
        if not self.family():
            self._spawn()
        give_up_s = time.monotonic() + _START_LIMIT_S
        while True:
            try:
                return await self.greet()
            except Exception as error:
                if not self.family() or time.monotonic() > give_up_s:
                    said = self._log.read_text(errors="replace")[-3000:]
                    raise RuntimeError(f"{self.name} did not start:\n{said}") from error
            await asyncio.sleep(0.2)

    async def stop(self, as_crash: bool = False) -> None:
        family = self.family()
        if family and not as_crash:
            family[0].send_signal(self.stop_signal)
        kill_at_s = time.monotonic() + (0 if as_crash else _STOP_LIMIT_S)
        while family := [each for each in family if _is_alive(each)]:
            for each in family if time.monotonic() >= kill_at_s else ():
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            await asyncio.sleep(0.05)

    def _spawn(self) -> None:
        with self._log.open("ab") as log:
            pid = subprocess.Popen(
                [str(word) for word in self.command()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
                **self.process_options(),
            ).pid
        self._pid_file.write_text(_identity(psutil.Process(pid)))

    def family(self) -> list[psutil.Process]:
        """Its process, then that one's children."""
        with suppress(FileNotFoundError, psutil.Error):
            recorded = self._pid_file.read_text()
            process = psutil.Process(int(recorded.split()[0]))
            if _is_alive(process) and _identity(process) == recorded:
                return [process, *process.children(recursive=True)]
        return []


def _identity(process: psutil.Process) -> str:
    """An id can pass to a stranger. Its start counts from boot, which no change of clock moves."""
    return f"{process.pid} {process.create_time() - psutil.boot_time():.2f}"


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False

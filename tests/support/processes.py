"""The `fragline` command in real processes."""

import asyncio
import json
import os
import re
import signal
import sys
import time
from dataclasses import dataclass

import aiohttp

from tests.support.api import Api, until

COMMAND = (sys.executable, "-P", "-m", "fragline")
EACH_ROLE_APART = ("api", "ingest", "windower", "scheduler", "worker")
ALL_IN_ONE = (",".join(EACH_ROLE_APART),)


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def only_error(self):
        """The one line of a failure."""
        assert (self.status, self.out, self.err.count("\n")) == (1, "", 1), self.err
        return self.err


async def spawn(*arguments, cwd=None, env=None):
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        *COMMAND,
        *map(str, arguments),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=cwd,
        env=os.environ | (env or {}),
    )


async def fragline(*arguments, stdin=b"", cwd=None, env=None):
    process = await spawn(*arguments, cwd=cwd, env=env)
    try:
        out, err = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.kill()
    assert b"Traceback" not in err, err.decode()
    return Finished(process.returncode, out.decode(), err.decode())


class Server:
    """One `fragline serve`, which keeps its port over restarts."""

    def __init__(self, log_path, roles, variables=None, port=0):
        self.roles = roles
        self.port = port
        self.process = None
        self._log_path = log_path
        self._variables = variables or {}

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._log_path.read_text()

    async def launch(self):
        """Without waiting for it to listen."""
        with self._log_path.open("ab") as log:
            self._earlier_bytes = log.tell()
            arguments = ("serve", "--port", str(self.port), "--role", self.roles)
            self.process = await asyncio.create_subprocess_exec(
                *COMMAND, *arguments, stdout=log, stderr=log, env=os.environ | self._variables
            )

    async def start(self):
        await self.launch()
        launched_s = time.monotonic()
        self.port = int((await self.has_logged(r"Listening on http://127.0.0.1:(\d+)"))[1])
        self.start_s = time.monotonic() - launched_s

    async def has_logged(self, pattern):
        """Since it was last started."""

        async def look():
            has_ended = self.process.returncode is not None
            with self._log_path.open("rb") as log:
                log.seek(self._earlier_bytes)
                said = log.read().decode(errors="replace")
            found = re.search(pattern, said)
            assert found or not has_ended, said
            return found

        return await until(look, 120)

    async def stop(self, how=signal.SIGTERM):
        if self.process and self.process.returncode is None:
            self.process.send_signal(how)
        return self.process and await self.process.wait()


class Deployment:
    def __init__(self, folder, layout):
        self.servers = [Server(folder / f"server-{n}.log", roles) for n, roles in enumerate(layout)]

    async def __aenter__(self):
        self._session = aiohttp.ClientSession()
        try:
            await asyncio.gather(*(server.start() for server in self.servers))
        except BaseException:
            await self.__aexit__(True)
            raise
        (key,) = re.findall(r"^ef_\w+$", "".join(each.log for each in self.servers), re.M)
        self.api = Api(self._session, self.of("api")[0].url, key, self.of("ingest")[0].url)
        return self

    async def __aexit__(self, failure, *_):
        await self._session.close()
        await asyncio.gather(*(server.stop(signal.SIGKILL) for server in self.servers))
        for server in self.servers:
            print(f"--- {server.roles}\n{server.log}")
            assert failure or "Traceback" not in server.log

    def of(self, role):
        return [server for server in self.servers if role in server.roles]

    def client_variables(self, role="api"):
        return {"FRAGLINE_HOST": self.of(role)[0].url, "FRAGLINE_TOKEN": self.api.key}

    async def command(self, *arguments, **options):
        role = "ingest" if {"upload", "sync"} & set(arguments[:2]) else "api"
        return await fragline(*arguments, env=self.client_variables(role), **options)

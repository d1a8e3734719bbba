"""PostgreSQL behind PgBouncer, and in a list of hosts."""

import asyncio
import os
import shutil

import pytest
from yarl import URL

from services.site import free_ports
from store.database.postgres import session
from tests.support.api import MAIN_STEPS, until
from tests.support.media import clip, need


@pytest.fixture
async def pgbouncer(environment, tmp_path_factory, monkeypatch):
    """List it before `api`."""
    need(program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "pgbouncer")
    direct, (port,) = URL(environment["FRAGLINE_DATABASE_URL"]), free_ports(1)
    password = f" password={direct.password}" if direct.password else ""
    (settings := tmp_path_factory.mktemp("pgbouncer") / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={direct.host} port={direct.port} user={direct.user}{password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = session\n"
    )
    as_user = ("--user", "nobody") if os.getuid() == 0 else ()
    process = await asyncio.subprocess.create_subprocess_exec(
        program, *as_user, settings, stderr=-1
    )

    async def is_up():
        line = await process.stderr.readline()
        assert line
        return b"process up" in line

    try:
        await until(is_up)
        monkeypatch.setenv("FRAGLINE_DATABASE_URL", str(direct.with_port(port)))
        yield
    finally:
        process.terminate()
        await process.communicate()


async def test_a_run_succeeds_through_pgbouncer_in_session_mode(pgbouncer, api):
    file_id = await api.upload(clip(2))
    await api.succeeded(await api.start(MAIN_STEPS, file_id))
    (await api.post(f"/files/{file_id}/delete")).ok()


async def test_a_silent_first_host_does_not_use_up_the_seconds_time(environment, monkeypatch):
    monkeypatch.setattr(session, "_CONNECT_LIMIT_S", 1)
    writers, url = [], environment["FRAGLINE_DATABASE_URL"]
    async with await asyncio.start_server(lambda _, w: writers.append(w), "127.0.0.1") as silent:
        both = url.replace("@", f"@127.0.0.1:{silent.sockets[0].getsockname()[1]},")
        for _ in range(2):
            connection = await session.connect(both)
            assert await connection.fetchval("SHOW idle_in_transaction_session_timeout") == "30s"
            await connection.close()
        (only,) = writers
        only.close()

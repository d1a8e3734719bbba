import asyncio
import fcntl
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.media import need

ROOT = Path(__file__).resolve().parents[3]
SDK = ROOT / "sdk" / "typescript"


def command(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_programs(folder):
    """With the manual's examples, each of which names its file in its first line."""
    shutil.copytree(Path(__file__).parent / "programs", folder, dirs_exist_ok=True)
    for example in re.findall(
        r"```ts\n(.*?)```", (ROOT / "docs/reference/typescript.md").read_text(), re.S
    ):
        (folder / re.match(r"// ([\w-]+\.ts)", example)[1]).write_text(example)


@pytest.fixture(scope="session")
def tools():
    need(shutil.which("npm"), "Node and npm")
    need((SDK / "node_modules").exists(), "npm install in sdk/typescript")
    return SDK / "node_modules" / ".bin"


@pytest.fixture(scope="session")
def project(tools, tmp_path_factory):
    """The programs, compiled against the packed SDK in a folder of their own. Workers share it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder, is_built = base / "sdk-project", base / "sdk-project.built"
    with (base / "sdk-project.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_built.exists():
            copy_programs(folder)
            command("npm", "pack", "--pack-destination", folder, cwd=SDK)
            quickly = ("--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund")
            command("npm", "install", *quickly, *folder.glob("*.tgz"), cwd=folder)
            command(tools / "tsc", cwd=folder)
            is_built.touch()
    return folder


@pytest.fixture
def node(project):
    """Runs a program, which must end by itself and warn of nothing. Gives what it printed."""

    async def node(program, *arguments, host="", token="", read=json.loads):
        process = await asyncio.create_subprocess_exec(
            *("node", project / f"{program}.js", *map(str, arguments)),
            env=os.environ | {"FRAGLINE_HOST": host, "FRAGLINE_TOKEN": token},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        try:
            printed, complaints = await asyncio.wait_for(process.communicate(), 90)
        finally:
            if process.returncode is None:
                process.kill()
        assert (process.returncode, complaints.decode()) == (0, ""), complaints.decode()
        return read(printed)

    return node


@pytest.fixture
def saved(tmp_path):
    def saved(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return saved

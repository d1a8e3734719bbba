import asyncio
import os
import sys
from pathlib import Path

from tests.support.processes import fragline

TAB_PRESSES = """
fragline --install-completion >/dev/null
source ~/.bashrc
press_tab() {
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  "$(complete -p fragline | grep -oP '(?<=-F )\\S+')" fragline
  echo "${COMPREPLY[*]}"
}
press_tab fragline up
press_tab fragline runs ca
press_tab fragline serve --po
"""


async def test_bash_completes_commands_and_options_once_that_is_installed(tmp_path):
    variables = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    bash = await asyncio.create_subprocess_exec(
        "bash", "-ec", TAB_PRESSES, env=os.environ | variables, stdout=asyncio.subprocess.PIPE
    )
    assert (await bash.communicate())[0].decode().splitlines() == ["upload", "cancel", "--port"]


async def test_a_list_comes_page_by_page_or_whole(api):
    async def listed(*options):
        variables = {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key}
        page = (await fragline("files", "list", "--json", *options, env=variables)).json
        return [file["id"] for file in page["data"]], page["next_cursor"]

    newest_first = [await api.new_file() for _ in range(5)][::-1]
    first_ids, cursor = await listed("--limit", 2)
    assert first_ids == newest_first[:2]
    assert await listed("--limit", 2, "--cursor", cursor, "--all") == (newest_first[2:], None)

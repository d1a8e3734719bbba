"""`python -m services up|down`"""

import argparse
import asyncio
import logging
import shutil

from services.daemons import daemons_of
from services.install import check_tools, install
from services.site import STATE, Site


def _new_site() -> Site:
    check_tools()
    print("Installing Kafka, PostgreSQL and MinIO", flush=True)
    site = Site.create()
    try:
        install(site)
        for daemon in daemons_of(site).values():
            daemon.folder.mkdir(mode=0o700)
            daemon.prepare()
    except BaseException:
        shutil.rmtree(site.root)
        raise
    site.save()
    return site


async def up() -> None:
    site = Site.load() or _new_site()
    await asyncio.gather(*(daemon.start() for daemon in daemons_of(site).values()))
    (STATE / "env").write_text("".join(f"{name}={text}\n" for name, text in site.variables.items()))
    print(f"The services answer. Their settings are in .services/env, their logs in {site.root}")


async def down() -> None:
    if site := Site.load():
        await asyncio.gather(*(daemon.stop() for daemon in daemons_of(site).values()))
        shutil.rmtree(site.root)
    shutil.rmtree(STATE, ignore_errors=True)


parser = argparse.ArgumentParser(prog="services")
parser.add_argument("verb", choices=("up", "down"))
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
asyncio.run(up() if parser.parse_args().verb == "up" else down())

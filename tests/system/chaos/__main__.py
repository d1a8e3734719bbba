"""`make chaos`: real servers under load and faults. Nothing acknowledged may be lost."""

import argparse
import asyncio
import logging
import os
import random
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import nullcontext
from pathlib import Path

from services.scratch import scratch_installation
from services.site import Site
from tests.support.forks import start_fork_server
from tests.system.chaos.faults import draw_plan
from tests.system.chaos.run import Chaos


async def run(folder, seed, fault_count, site):
    # So that nothing is left mounted, paused or running.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    async with scratch_installation(site) if site else nullcontext({}) as variables:
        os.environ.update(variables | ({"FRAGLINE_KAFKA_PARTITIONS": "4"} if site else {}))
        await Chaos(folder, seed, site, not site).run(draw_plan(seed, fault_count, bool(site)))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.chaos", description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="on those of make services-up")
    parser.add_argument("--faults", type=int, default=50, metavar="N")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), metavar="S")
    given = parser.parse_args()
    site = (Site.load() or sys.exit("Run make services-up first.")) if given.cluster else None
    for name in [name for name in os.environ if name.startswith(("FRAGLINE_", "AWS_"))]:
        del os.environ[name]
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    sys.stdout.reconfigure(line_buffering=True)
    asyncio.create_subprocess_exec = start_fork_server()
    folder = Path(tempfile.mkdtemp(prefix="fragline-chaos-"))
    print(f"Seed {given.seed}. The servers log to {folder}")
    try:
        asyncio.run(run(folder, given.seed, given.faults, site))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit(f"Interrupted. The logs are kept in {folder}")
    except Exception:
        traceback.print_exc()
        sys.exit(f"FAILED with --seed {given.seed}. The logs are kept in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

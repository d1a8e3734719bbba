"""`fragline serve`."""

import asyncio
import logging
import signal
from typing import Annotated

import typer

from api.commands.common import DataFolder, StepFiles
from fragline.cli.common import in_loop
from fragline.cli.output import say

log = logging.getLogger(__name__)


@in_loop
async def serve(
    data: DataFolder = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8420,
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="R,...", help="api, ingest, windower, scheduler, worker. Default: all."
        ),
    ] = None,
    allow_private_endpoints: Annotated[
        bool,
        typer.Option(
            "--allow-private-endpoints", help="Let endpoints and webhooks reach private addresses."
        ),
    ] = False,
    steps: StepFiles = None,
    only_steps: Annotated[
        bool, typer.Option("--only-steps", help="As a worker, run those functions and no more.")
    ] = False,
) -> None:
    """Run the server. A first start prints a key."""
    from api.server import engine, process
    from api.server.backends import check_secret_not_lost, make_store
    from api.server.logs import start_logging
    from api.server.settings import ALL_ROLES, Role, load_settings
    from store.access.keys import create_first_key
    from store.installation import check_media_belongs

    names = [name.strip() for name in ",".join(role or ALL_ROLES).split(",")]
    if unknown := [name for name in names if name not in ALL_ROLES]:
        raise typer.BadParameter(
            f"{unknown[0]!r} is none of: {', '.join(Role)}.", param_hint="--role"
        )
    roles = frozenset(map(Role, names))
    settings = load_settings(
        data=data,
        allow_private_endpoints=allow_private_endpoints,
        steps=steps,
        only_steps=only_steps,
    )
    start_logging(logging.getLevelNamesMapping()[settings.log_level.upper()], settings.log_format)
    process.allow_many_connections()
    offer = await engine.find_offer(settings, roles)
    await check_secret_not_lost(settings)
    async with make_store(settings, roles).opened() as store:
        await check_media_belongs(store.database, store.blobs)
        services = engine.make_services(store, settings, roles, offer)
        if Role.API in roles and (key := await store.database.write(create_first_key)):
            say("This is the first key. It is not shown again.", "bold")
            print(key, flush=True)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        listening = engine.listening(services, host, port, engine.helpers_allowed(settings, roles))
        async with listening as url, engine.running_roles(services):
            process.tune_memory()
            as_roles = ", ".join(each for each in Role if each in roles)
            log.info("Listening on %s as %s, with data in %s", url, as_roles, settings.data)
            if offer.sources:
                log.info("Offering the functions %s", ", ".join(offer.sources))
            await stop.wait()
            services.traffic.is_draining = True
            log.info("Stopping")

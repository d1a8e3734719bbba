"""An alert in mid-upload. Finding cuts is cheap, so only windows with one go to the costly model.

Start the server with --allow-private-endpoints, and then: python examples/live_alert.py VIDEO
"""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from dark_frames import find_dark_frames

from fragline import AsyncClient, SignatureError, endpoint_app, verify_webhook
from fragline.resources import File


def definition(endpoint_id: str) -> dict[str, Any]:
    has_cut = {"path": "scenes.annotations", "op": "non_empty"}
    steps: dict[str, dict[str, Any]] = {
        "scenes": {"type": "detect_scenes"},
        "has_cut": {"type": "filter", "needs": ["scenes"], "when": has_cut},
        "frames": {"type": "sample_frames", "needs": ["has_cut"], "with": {"every_ms": 250}},
        "model": {"type": "endpoint", "needs": ["frames"], "with": {"endpoint_id": endpoint_id}},
    }
    steps["model"]["notify"] = True
    windows = {"granularity": {"mode": "segment", "window_ms": 2000}}
    return {"steps": {key: step | windows for key, step in steps.items()}}


def alarm(secret: str, alerts: asyncio.Queue[dict[str, Any]]) -> web.Application:
    async def receive(request: web.Request) -> web.Response:
        try:
            data = verify_webhook(secret, request.headers, await request.read())["data"]
        except SignatureError:
            return web.Response(status=401)
        if data["status"] == "succeeded" and data["output"]["annotations"]:
            alerts.put_nowait(data)
        return web.Response()

    app = web.Application()
    app.router.add_post("/", receive)
    return app


@asynccontextmanager
async def serving(app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.SockSite(runner, listener).start()
    try:
        yield
    finally:
        await runner.cleanup()


async def print_alerts(client: AsyncClient, alerts: asyncio.Queue[dict[str, Any]]) -> None:
    while alert := await alerts.get():
        at_ms = alert["output"]["annotations"][0]["start_ms"]
        status = (await client.get_file(alert["file_id"]))["status"]
        print(f"{alert['stream']} went dark at {at_ms} ms, and the file is {status}", flush=True)


async def main(video: str) -> None:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
    model_url, alarm_url = (f"http://127.0.0.1:{each.getsockname()[1]}/" for each in listeners)
    alerts = asyncio.Queue[dict[str, Any]]()
    async with AsyncClient() as client:
        endpoint = await client.create_pipeline_endpoint(model_url)
        webhook = await client.create_webhook(alarm_url, ["pipeline_window.completed"])
        pipeline = await client.create_pipeline(
            f"alert {endpoint['id']}", definition(endpoint["id"])
        )
        printing, runs = asyncio.create_task(print_alerts(client, alerts)), []

        async def start_run(file: File) -> None:
            runs.append(await client.create_pipeline_run(pipeline["id"], file["id"]))

        model = endpoint_app(find_dark_frames, secret=endpoint["signing_secret"])
        try:
            async with (
                serving(model, listeners[0]),
                serving(alarm(webhook["signing_secret"], alerts), listeners[1]),
            ):
                await client.upload_fragmented(
                    video, stream="cab-1", realtime=True, on_created=start_run
                )
                run = await client.wait_for_pipeline_run(runs[0]["id"])
                print("The run ended", run["status"])
        finally:
            printing.cancel()
            await client.delete_webhook(webhook["id"])
            await client.archive_pipeline(pipeline["id"])
            await client.archive_pipeline_endpoint(endpoint["id"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1]))

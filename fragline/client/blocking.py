"""The same client for code without an event loop. It keeps one in a thread of its own."""

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from fragline.client.async_client import AsyncClient
from fragline.errors import FraglineError

P = ParamSpec("P")
T = TypeVar("T")

_LISTENERS = ("on_created", "on_progress")


def _call(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        for name in kwargs.keys() & _LISTENERS:
            kwargs[name] = _off_the_loop(kwargs[name])
        return self._wait_for(lambda: method(self._inner, *args, **kwargs))

    return blocking


def _iterate(
    method: Callable[Concatenate[AsyncClient, P], AsyncIterator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @wraps(method)
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items = method(self._inner, *args, **kwargs)
        while True:
            try:
                yield self._wait_for(items.__anext__)
            except StopAsyncIteration:
                return

    return blocking


def _off_the_loop(listener: Any) -> Any:
    # Listeners run one at a time in another thread, so that they can call the client.
    return listener and (lambda value: asyncio.to_thread(listener, value))


async def _serve(inner: AsyncClient, closing: asyncio.Event) -> None:
    async with inner:
        await closing.wait()


def _stop(
    loop: asyncio.AbstractEventLoop, closing: asyncio.Event, thread: threading.Thread
) -> None:
    loop.call_soon_threadsafe(closing.set)
    if thread is not threading.current_thread():
        thread.join()


class Client:
    """Every method of `AsyncClient`, blocking. Threads may share one."""

    def __init__(
        self, token: str | None = None, host: str | None = None, *, retry_for_s: float = 2.0
    ) -> None:
        self._inner = inner = AsyncClient(token, host, retry_for_s=retry_for_s)
        self._loop = loop = asyncio.new_event_loop()
        closing = asyncio.Event()

        def run_loop() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(_serve(inner, closing))

        thread = threading.Thread(target=run_loop, name="fragline-client", daemon=True)
        thread.start()
        self._stop = weakref.finalize(self, _stop, loop, closing, thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()

    def _wait_for(self, start: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            return await start()

        if not self._stop.alive:
            raise FraglineError("The client is closed.")
        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    create_pipeline = _call(AsyncClient.create_pipeline)
    get_pipeline = _call(AsyncClient.get_pipeline)
    find_pipeline = _call(AsyncClient.find_pipeline)
    list_pipelines = _call(AsyncClient.list_pipelines)
    iterate_pipelines = _iterate(AsyncClient.iterate_pipelines)
    archive_pipeline = _call(AsyncClient.archive_pipeline)
    create_pipeline_version = _call(AsyncClient.create_pipeline_version)
    promote_pipeline_version = _call(AsyncClient.promote_pipeline_version)
    get_pipeline_version = _call(AsyncClient.get_pipeline_version)
    list_pipeline_versions = _call(AsyncClient.list_pipeline_versions)
    iterate_pipeline_versions = _iterate(AsyncClient.iterate_pipeline_versions)
    create_pipeline_run = _call(AsyncClient.create_pipeline_run)
    get_pipeline_run = _call(AsyncClient.get_pipeline_run)
    list_pipeline_runs = _call(AsyncClient.list_pipeline_runs)
    iterate_pipeline_runs = _iterate(AsyncClient.iterate_pipeline_runs)
    cancel_pipeline_run = _call(AsyncClient.cancel_pipeline_run)
    retry_pipeline_run = _call(AsyncClient.retry_pipeline_run)
    watch_pipeline_run = _iterate(AsyncClient.watch_pipeline_run)
    wait_for_pipeline_run = _call(AsyncClient.wait_for_pipeline_run)
    get_pipeline_run_outputs = _call(AsyncClient.get_pipeline_run_outputs)
    iterate_pipeline_run_outputs = _iterate(AsyncClient.iterate_pipeline_run_outputs)
    iterate_pipeline_run_windows = _iterate(AsyncClient.iterate_pipeline_run_windows)
    iterate_pipeline_run_frames = _iterate(AsyncClient.iterate_pipeline_run_frames)
    get_frame = _call(AsyncClient.get_frame)
    list_file_pipeline_metadata = _call(AsyncClient.list_file_pipeline_metadata)
    get_file_pipeline_metadata = _call(AsyncClient.get_file_pipeline_metadata)
    iterate_file_pipeline_metadata = _iterate(AsyncClient.iterate_file_pipeline_metadata)
    upload_fragmented = _call(AsyncClient.upload_fragmented)
    forget_held_fragments = _call(AsyncClient.forget_held_fragments)
    iterate_file_pieces = _iterate(AsyncClient.iterate_file_pieces)
    get_stream = _call(AsyncClient.get_stream)
    create_fragmented_file = _call(AsyncClient.create_fragmented_file)
    list_file_fragments = _call(AsyncClient.list_file_fragments)
    iterate_file_fragments = _iterate(AsyncClient.iterate_file_fragments)
    seal_file = _call(AsyncClient.seal_file)
    begin_file_tail = _call(AsyncClient.begin_file_tail)
    get_file = _call(AsyncClient.get_file)
    list_files = _call(AsyncClient.list_files)
    iterate_files = _iterate(AsyncClient.iterate_files)
    update_file = _call(AsyncClient.update_file)
    add_file_path = _call(AsyncClient.add_file_path)
    put_file_attachment = _call(AsyncClient.put_file_attachment)
    list_file_attachments = _call(AsyncClient.list_file_attachments)
    download_attachment = _iterate(AsyncClient.download_attachment)
    get_file_telemetry = _call(AsyncClient.get_file_telemetry)
    download_telemetry = _iterate(AsyncClient.download_telemetry)
    verify_file = _call(AsyncClient.verify_file)
    delete_file = _call(AsyncClient.delete_file)
    hold_file = _call(AsyncClient.hold_file)
    release_file = _call(AsyncClient.release_file)
    get_file_index = _call(AsyncClient.get_file_index)
    download_content = _iterate(AsyncClient.download_content)
    download_track = _iterate(AsyncClient.download_track)
    download_clip = _iterate(AsyncClient.download_clip)
    download_thumbnail = _iterate(AsyncClient.download_thumbnail)
    download_proxy = _iterate(AsyncClient.download_proxy)
    create_url_token = _call(AsyncClient.create_url_token)
    create_upload_token = _call(AsyncClient.create_upload_token)
    create_pipeline_endpoint = _call(AsyncClient.create_pipeline_endpoint)
    get_pipeline_endpoint = _call(AsyncClient.get_pipeline_endpoint)
    list_pipeline_endpoints = _call(AsyncClient.list_pipeline_endpoints)
    iterate_pipeline_endpoints = _iterate(AsyncClient.iterate_pipeline_endpoints)
    archive_pipeline_endpoint = _call(AsyncClient.archive_pipeline_endpoint)
    get_pipeline_review = _call(AsyncClient.get_pipeline_review)
    get_pipeline_review_renders = _call(AsyncClient.get_pipeline_review_renders)
    list_pipeline_reviews = _call(AsyncClient.list_pipeline_reviews)
    iterate_pipeline_reviews = _iterate(AsyncClient.iterate_pipeline_reviews)
    approve_pipeline_review = _call(AsyncClient.approve_pipeline_review)
    reject_pipeline_review = _call(AsyncClient.reject_pipeline_review)
    create_pipeline_batch = _call(AsyncClient.create_pipeline_batch)
    get_pipeline_batch = _call(AsyncClient.get_pipeline_batch)
    list_pipeline_batches = _call(AsyncClient.list_pipeline_batches)
    iterate_pipeline_batches = _iterate(AsyncClient.iterate_pipeline_batches)
    cancel_pipeline_batch = _call(AsyncClient.cancel_pipeline_batch)
    watch_pipeline_batch = _iterate(AsyncClient.watch_pipeline_batch)
    wait_for_pipeline_batch = _call(AsyncClient.wait_for_pipeline_batch)
    create_webhook = _call(AsyncClient.create_webhook)
    get_webhook = _call(AsyncClient.get_webhook)
    list_webhooks = _call(AsyncClient.list_webhooks)
    iterate_webhooks = _iterate(AsyncClient.iterate_webhooks)
    delete_webhook = _call(AsyncClient.delete_webhook)
    list_webhook_deliveries = _call(AsyncClient.list_webhook_deliveries)
    iterate_webhook_deliveries = _iterate(AsyncClient.iterate_webhook_deliveries)
    create_key = _call(AsyncClient.create_key)
    list_keys = _call(AsyncClient.list_keys)
    iterate_keys = _iterate(AsyncClient.iterate_keys)
    revoke_key = _call(AsyncClient.revoke_key)
    get_usage = _call(AsyncClient.get_usage)
    list_audit_entries = _call(AsyncClient.list_audit_entries)
    iterate_audit_entries = _iterate(AsyncClient.iterate_audit_entries)
    list_streams = _call(AsyncClient.list_streams)
    iterate_streams = _iterate(AsyncClient.iterate_streams)
    get_stream_health = _call(AsyncClient.get_stream_health)
    get_stream_coverage = _call(AsyncClient.get_stream_coverage)
    create_stream_playback_url = _call(AsyncClient.create_stream_playback_url)
    create_clip = _call(AsyncClient.create_clip)
    get_clip = _call(AsyncClient.get_clip)
    list_clips = _call(AsyncClient.list_clips)
    iterate_clips = _iterate(AsyncClient.iterate_clips)
    cancel_clip = _call(AsyncClient.cancel_clip)
    watch_clip = _iterate(AsyncClient.watch_clip)
    wait_for_clip = _call(AsyncClient.wait_for_clip)
    list_findings = _call(AsyncClient.list_findings)
    iterate_findings = _iterate(AsyncClient.iterate_findings)
    download_findings = _iterate(AsyncClient.download_findings)
    create_share = _call(AsyncClient.create_share)
    get_share = _call(AsyncClient.get_share)
    list_shares = _call(AsyncClient.list_shares)
    iterate_shares = _iterate(AsyncClient.iterate_shares)
    revoke_share = _call(AsyncClient.revoke_share)
    get_file_manifest = _call(AsyncClient.get_file_manifest)
    get_manifest_key = _call(AsyncClient.get_manifest_key)

from contextlib import AsyncExitStack

import pytest

from tests.support.service import serving


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:
        yield lambda answer: stack.enter_async_context(serving(answer))


@pytest.fixture
def endpoint(api, serve):
    """Starts a service and registers it."""

    async def endpoint(answer, **options):
        return await api.register("/pipeline-endpoints", await serve(answer), **options)

    return endpoint


@pytest.fixture
def webhook(api, serve):
    async def webhook(*topics, answer=lambda _: 200):
        return await api.register("/webhooks", await serve(answer), topics=topics)

    return webhook


@pytest.fixture
async def file_id(api):
    return await api.synthetic(6)

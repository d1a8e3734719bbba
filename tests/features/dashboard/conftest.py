import pytest
from playwright.async_api import expect

from tests.features.client.test_sync import card  # noqa: F401
from tests.features.control.conftest import (
    endpoint,  # noqa: F401
    serve,  # noqa: F401
    webhook,  # noqa: F401
)
from tests.features.dashboard.support import sign_in
from tests.support.browser import chromium


@pytest.fixture
def complaints():
    """The page's errors and warnings. A test takes out those that it causes on purpose."""
    return []


@pytest.fixture
async def blank_page(api, complaints):
    """It may ask nothing of another host, and must end with no complaint."""

    def on_console(message):
        if message.type in ("error", "warning"):
            complaints.append(f"{message.text} at {message.location['url']}")

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            complaints.append(f"It asked for {request.url}")

    expect.set_options(timeout=30_000)
    async with chromium() as browser:
        page = await browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("console", on_console)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", on_request)
        yield page
        assert complaints == []


@pytest.fixture
async def page(api, blank_page):
    await sign_in(blank_page, api.url, api.key)
    return blank_page

import pytest
from aiohttp import web

from api.server.settings import load_settings
from tests.features.sdk.conftest import command
from tests.features.sdk.media import as_python_sends, media_of, noise, ordinary, remuxed
from tests.support.browser import chromium
from tests.support.service import serving

pytestmark = pytest.mark.heavy


@pytest.fixture
async def app(project):
    """Another origin. For a browser, esbuild fails on any import of Node's modules."""
    bundle = ("page.js", "--bundle", "--format=esm", "--platform=browser")
    script = command(project / "node_modules/.bin/esbuild", *bundle, cwd=project)
    html = '<input type="file" id="chosen"><progress></progress>'
    html += '<script type="module" src="page.js"></script>'

    def answer(heard):
        if heard.http.path == "/page.js":
            return web.Response(text=script, content_type="text/javascript")
        return web.Response(text=html, content_type="text/html")

    async with serving(answer) as service:
        yield service.url


@pytest.fixture
def settings(environment, app, monkeypatch):
    monkeypatch.setenv("FRAGLINE_ALLOWED_ORIGINS", app.removesuffix("/model"))
    return load_settings()


async def test_a_page_uploads_across_origins_with_only_a_token(api, client, app, node, saved):
    async def send(path, function="send", **more):
        await page.set_input_files("input", path)
        given = ticket | more
        return await page.evaluate(f"given => {function}(given, chosen.files[0])", given)

    async def check_arrived(path, result):
        assert isinstance(result, dict), result
        assert await media_of(api, result["file"]["id"]) == await as_python_sends(api, client, path)

    async def new_ticket():
        file_id = await api.new_file()
        token = (await api.post(f"/files/{file_id}/upload-token")).ok(200, 201)["token"]
        return {"fileId": file_id, "token": token}

    ticket = await node("ticket", host=api.url, token=api.key)
    plain, other = saved("a.mp4", ordinary()), saved("c.mkv", remuxed("c.mkv"))
    complaints, credentials = [], []
    async with chromium() as browser:
        page = await browser.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: credentials.append(request.headers.get("authorization")))
        await page.goto(app)

        # The manual's example, with the ticket that its back end made.
        large = saved("large.mp4", noise("-f mp4"))
        await check_arrived(large, await send(large, "sendAsInTheManual"))
        assert await page.evaluate("document.querySelector('progress').position") == 1
        assert set(credentials) == {None, f"Bearer {ticket['token']}"}

        await check_arrived(other, await send(other, "sendInAWorker", **await new_ticket()))
        await page.evaluate("delete Crypto.prototype.subtle")  # as over plain HTTP
        await check_arrived(plain, await send(plain, asStream=True, **await new_ticket()))
        assert complaints == []

        assert "createUploadToken" in await send(plain, token=api.key)
        assert "createUploadToken" in await send(plain, "sendInAWorker", token=api.key)
        assert f"Bearer {api.key}" not in credentials
        assert "only uploads its own file" in await send(plain, fileId=await api.new_file())
        await page.goto(app.replace("127.0.0.1", "localhost"))
        assert "FRAGLINE_ALLOWED_ORIGINS has http://localhost" in await send(plain)

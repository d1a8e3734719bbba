import pytest
from aiohttp import web

from api.settings import load_settings
from tests.sdk.conftest import command
from tests.sdk.media import as_python_sends, media_of, noise, ordinary, remuxed
from tests.support.browser import chromium
from tests.support.service import serving

pytestmark = pytest.mark.heavy


@pytest.fixture
async def app(project):
    """Another origin. For a browser, esbuild fails on any import of Node's modules."""
    bundle = ("page.js", "--bundle", "--format=esm", "--platform=browser")
    script = command(project / "node_modules/.bin/esbuild", *bundle, cwd=project)
    html = '<input type="file"><script type="module" src="page.js"></script>'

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


async def test_a_page_uploads_across_origins_with_only_a_token(api, client, app, saved):
    async def send(path, **more):
        file_id = await api.new_file()
        token = (await api.post(f"/files/{file_id}/upload-token")).ok(200, 201)["token"]
        await page.set_input_files("input", path)
        given = {"host": api.url, "token": token, "fileId": file_id, **more}
        return await page.evaluate("given => send(given)", given)

    async def arrives(path, **more):
        result = await send(path, **more)
        assert isinstance(result, dict), result
        assert await media_of(api, result["file"]["id"]) == await as_python_sends(api, client, path)

    plain, complaints = saved("a.mp4", ordinary()), []
    async with chromium() as browser:
        page = await browser.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        await page.goto(app)
        await arrives(saved("large.mp4", noise("-f mp4")))
        await arrives(saved("c.mkv", remuxed("c.mkv")))
        await page.evaluate("delete Crypto.prototype.subtle")  # as over plain HTTP
        await arrives(plain, asStream=True)
        assert complaints == []

        assert "createUploadToken" in await send(plain, token=api.key)
        assert "only uploads its own file" in await send(plain, fileId=await api.new_file())
        await page.goto(app.replace("127.0.0.1", "localhost"))
        assert "FRAGLINE_ALLOWED_ORIGINS has http://localhost" in await send(plain)

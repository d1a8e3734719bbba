from aiohttp import web

from fragline import AsyncClient
from tests.support.service import serving


async def test_the_systems_proxy_is_used_but_not_for_this_machine(api, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    page = {"data": [], "next_cursor": None}
    async with serving(lambda _: web.json_response(page)) as proxy:
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/model"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for host in ("http://video.invalid", api.url):
            async with AsyncClient(api.key, host) as client:
                assert await client.list_files() == page
    (heard,) = proxy.heard
    assert heard.http.host == "video.invalid"
    assert heard.http.headers["Authorization"] == f"Bearer {api.key}"

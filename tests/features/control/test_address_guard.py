"""The rule is tested as a function. Nothing here dials anything but loopback."""

import socket

import pytest

from api.server.settings import load_settings
from store.database import schema
from store.webhooks.addresses import flaw_of, is_public, objection_to
from tests.support.api import until
from tests.support.service import calling

NOT_PUBLIC = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.169.254 172.16.0.1 192.0.0.8 192.0.2.1
192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 fe80::1 fe80::1%eth0
fec0::1 fd00:ec2::254 ff0e::1 ::10.0.0.1 ::ffff:10.0.0.1 ::ffff:100.64.0.1 64:ff9b::a00:1
64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1"""


def test_only_public_unicast_addresses_pass():
    assert [each for each in NOT_PUBLIC.split() if is_public(each)] == []
    assert all(map(is_public, ("8.8.8.8", "172.32.0.1", "2606:4700::1111", "64:ff9b::808:808")))


def test_a_url_is_judged_however_its_address_is_written():
    hosts = "localhost LOCALHOST. a.localhost 127.1 2130706433 0x7f.1 0177.0.0.1 [::ffff:7f00:1]"
    for url in ("http://example.com/", *(f"https://{host}/" for host in hosts.split())):
        assert "--allow-private-endpoints" in objection_to(url)
    assert objection_to("https://models.example.com:8443/faces?a=b") is None
    for url in (
        "",
        "example.com",
        "ftp://a/",
        "https://",
        "https://a:99999/",
        "https://a b/",
        "https://u:p@a/",
    ):
        assert flaw_of(url)


class TestWithTheGuardOn:
    @pytest.fixture
    def settings(self, environment, monkeypatch):
        monkeypatch.delenv("FRAGLINE_ALLOW_PRIVATE_ENDPOINTS")
        return load_settings()

    @pytest.fixture
    async def listener(self, monkeypatch):
        """On loopback, under a name that looks public. No other name resolves."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            look_up = socket.getaddrinfo

            def only_loopback(host, *rest, **options):
                assert host in ("model.test", "127.0.0.1", "localhost")
                return look_up("127.0.0.1", *rest, **options)

            monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
            listener.setblocking(False)
            yield f"model.test:{listener.getsockname()[1]}"
            with pytest.raises(BlockingIOError):  # nothing has connected
                listener.accept()

    async def test_a_private_url_is_refused_with_the_flag_that_allows_it(self, api):
        for path, more in (("/pipeline-endpoints", {}), ("/webhooks", {"topics": ["*"]})):
            for url in ("http://model.test/", "https://127.0.0.1/"):
                reply = await api.post(path, {"url": url, **more})
                assert reply.issues == [("url", "not_allowed")]
                assert "--allow-private-endpoints" in reply.json["message"]

    async def test_a_name_that_leads_to_a_private_address_is_never_dialled(
        self, api, store, listener
    ):
        body = {"url": f"https://{listener}/"}
        webhook = (await api.post("/webhooks", body | {"topics": ["file.sealed"]})).ok(201)
        endpoint_id = (await api.post("/pipeline-endpoints", body)).ok(201)["id"]
        file_id = await api.synthetic(1)
        # The second is as if it had been registered while the flag was set.
        for url in (body["url"], f"http://{listener}/".replace("model.test", "127.0.0.1")):
            await store.database.write(
                lambda tx, url=url: tx.update(schema.endpoints, endpoint_id, url=url)
            )
            run = await api.ended(await api.start({"a": calling(endpoint_id)}, file_id))
            assert (run["error"]["code"], run["steps"][0]["attempt"]) == ("endpoint_not_allowed", 1)
            assert "--allow-private-endpoints" in run["error"]["message"]

        async def error_of_delivery():
            return (await api.every(f"/webhooks/{webhook['id']}/deliveries"))[0]["error"]

        assert "not public" in await until(error_of_delivery)

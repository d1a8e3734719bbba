"""What an operator's monitoring is told."""

import json
import logging
import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from api.server.logs import JsonLines, TextLines
from api.server.settings import ALL_ROLES, Role
from store.monitoring.log_fields import logging_about
from store.monitoring.metrics import REGISTRY
from tests.support.api import segment, until
from tests.support.media import clip, split
from tests.support.service import calling, hang, serving

ROOT = Path(__file__).parents[3]


class Scrape(list):
    def total(self, name, **labels):
        found = [s for s in self if s.name == f"fragline_{name}"]
        return sum(s.value for s in found if labels.items() <= s.labels.items())


async def scrape(api, *urls):
    texts = [(await api.using(None).download(f"{url}/metrics")).decode() for url in urls]
    families = [each for text in texts for each in text_string_to_metric_families(text)]
    return Scrape(sample for family in families for sample in family.samples)


@pytest.fixture
def json_logs(environment, monkeypatch):
    monkeypatch.setenv("FRAGLINE_LOG_FORMAT", "json")
    monkeypatch.setenv("FRAGLINE_LOG_LEVEL", "debug")


async def test_every_process_counts_and_logs_what_it_does(json_logs, deployment):
    api, (init, fragments) = deployment.api, split(clip(4, audio=False))
    urls = [server.url for server in deployment.servers]
    async with serving(lambda heard: 500 if heard["attempt"] == 1 else {}) as service:
        model = await api.register("/pipeline-endpoints", service)
        file_id = await api.new_file(init)
        steps = {"cuts": segment("detect_scenes"), "model": calling(model.id)}
        run_id = await api.start(steps, file_id)
        await api.put_fragments(file_id, fragments[:1])
        await api.put_fragments(file_id, fragments)  # the first again
        assert (await api.put_fragment(file_id, len(fragments), b"junk")).status == 422
        await api.seal(file_id, len(fragments))
        await api.succeeded(run_id)
    token = (await api.post("/url-token", {"url": f"{api.url}/api/v1/files/{file_id}"})).ok()[
        "token"
    ]
    content = await api.using(None).download(f"/files/{file_id}/content", media_token=token)

    async def all_handled():
        found = await scrape(api, *urls)
        return found.total("consumer_lag_events") == 0 and found

    found, byte_count = await until(all_handled), sum(map(len, fragments))
    put = "PUT /api/v1/files/{file_id}/fragments/{index}"
    assert found.total("verified_fragments_total") == len(fragments)
    assert found.total("verified_bytes_total") == byte_count
    assert found.total("received_bytes_total", route=put) == byte_count + len(fragments[0]) + 4
    assert found.total("sent_bytes_total") == len(content)
    assert found.total("refusals_total") == found.total("refusals_total", code="invalid_mp4") == 1
    assert found.total("requests_total", route=put, status="200") == len(fragments) + 1
    assert found.total("step_seconds_count", type="detect_scenes") == 2
    assert found.total("step_attempts_total", type="endpoint", outcome="retried") == 1
    assert found.total("endpoint_errors_total", endpoint_id=model.id, code="endpoint_error") == 1
    assert found.total("runs_total") == found.total("runs_total", status="succeeded") == 1
    assert found.total("open_runs") == found.total("open_uploads") == 0

    logs = "".join(server.log for server in deployment.servers)
    lines = [json.loads(line) for line in logs.splitlines() if line.startswith("{")]
    told = {(each["message"], each.get("file_id"), each.get("run_id")) for each in lines}
    assert told >= {
        ("File sealed", file_id, None),
        (f"Refused {put}: invalid_mp4", file_id, None),
        ("Attempt retried", file_id, run_id),
        ("Run succeeded", file_id, run_id),
    }
    assert logs.count(api.key) == 1  # as the first start prints it
    for secret in (token, model.secret, service.heard[0]["callback"]["url"][-32:]):
        assert secret not in logs
    assert "[hidden]" not in logs


async def test_what_waits_is_counted(api, move_clock):
    init, fragments = split(clip(6, audio=False))
    async with serving(hang) as service:
        model = await api.register("/pipeline-endpoints", service, max_concurrency=1)
        file_id = await api.new_file(init)
        await api.start({"model": calling(model.id, 1000)}, file_id)
        await api.put_fragments(file_id, fragments[:4])
        await service.has_heard(1)

        async def has_queued():
            found = await scrape(api, api.url)
            return found.total("queued_tasks", lane=model.id, priority="live") == 3

        await until(has_queued)
        move_clock(11)
        (await api.put_fragment(file_id, 5, fragments[5])).ok(202)  # which moves no watermark
        found = await scrape(api, api.url)
    assert 660 <= found.total("watermark_age_seconds") < 780
    assert [found.total("stale_uploads", over_seconds=s) for s in ("600", "3600")] == [1, 0]
    assert (found.total("open_runs"), found.total("service_up")) == (1, 2)


@pytest.mark.parametrize("roles", [ALL_ROLES - {Role.WINDOWER}])
async def test_a_consumer_that_is_not_running_shows_as_lag(api):
    init, fragments = split(clip(3, audio=False))
    await api.put_fragments(await api.new_file(init), fragments)

    async def lags():
        found = await scrape(api, api.url)
        names = ("windower", "scheduler", "relay")
        return [found.total("consumer_lag_events", consumer=name) for name in names] == [4, 0, 0]

    await until(lags)


@pytest.mark.embedded_only
async def test_the_alert_rules_and_the_manual_name_only_metrics_that_exist(api):
    names = {sample.name for sample in await scrape(api, api.url)}
    names |= {f.name + "_total" * (f.type == "counter") for f in REGISTRY.collect()}
    own = {re.sub("_(bucket|count|sum)$", "", n) for n in names if "_process_" not in n}
    assert set(re.findall(r"fragline_\w+", (ROOT / "examples/alerts.yml").read_text())) <= own
    listed = re.findall(r"`(\w+)`", "\n".join(_first_cells(ROOT / "docs/operations/monitoring.md")))
    assert {f"fragline_{name}" for name in listed} >= own


def _first_cells(page):
    return re.findall(r"^\|([^|]+)\|", page.read_text(), re.M)


@pytest.mark.embedded_only
@pytest.mark.parametrize("form", [TextLines, JsonLines])
def test_a_secret_that_an_error_quotes_is_hidden_and_a_line_stays_one_line(form):
    uuid = "0" * 8 + "-0000" * 3 + "-" + "0" * 12
    quoted = [f"ef_{'a' * 16}_5ec2e7", f"?media_token=mt_{uuid}_5ec2e7", f"/cb_{uuid}_0_1_5ec2e7"]
    quoted += ["whsec_a+5ec2e7/=", "postgresql://me:p@5ec2e7@db/x"]
    error = ValueError(" ".join(quoted))
    record = logging.makeLogRecord({"msg": f"{error}\nforged", "levelname": "ERROR"})
    with logging_about(file_id="f1"):
        line = form().format(record)
    record.exc_info = (ValueError, error, None)
    assert "5ec2e7" not in line + form().format(record)
    assert (line.count("[hidden]"), line.count("\n")) == (5, 0)
    assert re.search(r'file_id(=|": ")f1', line)

"""Schemathesis finds no server error, and nothing that differs from the OpenAPI document.

`CONFORMANCE_SEED=2 pytest --timeout=0 tests/features/api/test_conformance.py` searches longer.
"""

import asyncio
import logging
import os
import random
import re
from collections import Counter, defaultdict

import pytest
import schemathesis
from pydantic.alias_generators import to_camel
from schemathesis.engine import Status, events, from_schema

from api.http.app import KEYLESS_ROUTES, ROUTES
from api.http.routing import API_PREFIX, Access
from api.server import engine
from api.server.logs import is_our_fault
from api.server.settings import ALL_ROLES, Role
from tests.features.api.stock import Stock, cookie_of
from tests.support.api import digest_header

pytestmark = pytest.mark.heavy

IS_LONG = "CONFORMANCE_SEED" in os.environ
SEED = int(os.environ.get("CONFORMANCE_SEED", "1"))
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)
# With ids from replies, it would revoke its own key and delete the stock.
ONLY_OUR_IDS = {"extra-data-sources": {"responses": False}}
CONFIG = {
    "seed": SEED,
    "checks": {"enabled": False} | {name: {"enabled": True} for name in CHECKS},
    "generation": {
        "max-examples": 100 if IS_LONG else 8,
        "with-security-parameters": False,
        "database": "none",
    },
    "phases": {
        "examples": {"enabled": False},
        "coverage": {"enabled": IS_LONG, "unexpected-methods": [], **ONLY_OUR_IDS},
        "fuzzing": ONLY_OUR_IDS,
        "stateful": {"enabled": False},
    },
    "continue-on-failure": True,
    "suppress-health-check": ["all"],
    "cache": {"enabled": False},
    "analysis": {"constants": {"enabled": False}},
    "auth": {"auto-signup": False},
    "max-redirects": 0,
    "request-timeout": 60,
}
ROUTE_OF = {
    to_camel(route.name): route
    for route in (*ROUTES, *KEYLESS_ROUTES)
    if not route.path.endswith("/")
}
UUID = re.compile(r"[0-9a-f-]{36}", re.IGNORECASE)


@pytest.fixture
def roles():
    """Only a worker calls out or fetches a model, so nothing that is generated makes it do so."""
    return ALL_ROLES - {Role.WORKER}


@pytest.fixture
async def stock(service, api, store, settings):
    async with engine.running_roles(engine.make_services(store, settings, {Role.WORKER})):
        return await Stock(api, service).fill()


class Steering:
    """Made-up ids and digests would stop each request at the door, so most get real ones."""

    def __init__(self, stock, cookie):
        self.stock, self.cookie, self.loop = stock, cookie, asyncio.get_running_loop()
        self.random, self.calls = random.Random(SEED), Counter()
        self.used = defaultdict(list)  # things in every state that an earlier request left

    def steer(self, case):
        route = ROUTE_OF[case.operation.definition.raw["operationId"]]
        good = asyncio.run_coroutine_threadsafe(self.stock.request_for(route), self.loop).result()
        self.calls[route] += 1
        if self.calls[route] == 1:
            self._copy(good, case)
        else:
            self._mix(good, case)
        for name, value in good.names.items():
            if value != self.stock.names[name]:
                self.used[name].append(value)
        if "text/event-stream" in (route.gives or ()):  # which ends only for what has ended
            case.path_parameters = {name: good.names[name] for name in case.path_parameters}
        if route.access is Access.SESSION:
            case.headers.update(self.cookie)

    def _copy(self, good, case):
        case.path_parameters = {name: good.names[name] for name in case.path_parameters}
        case.query = dict(good.query)
        case.headers.clear()
        case.headers.update(good.headers)
        if good.body is not None or case.operation.body:
            case.body = {} if good.body is None else good.body
            case.media_type = case.operation.get_request_payload_content_types()[0]

    def _mix(self, good, case):
        for name in case.path_parameters:
            case.path_parameters[name] = self._name(name, case.path_parameters[name], good.names)
        if isinstance(good.body, bytes) and self.random.random() < 0.5:
            case.body = good.body
        for name, text in good.headers.items():
            if self.random.random() < 0.7:
                case.headers[name] = text
        if isinstance(case.body, bytes) and self.random.random() < 0.7:
            case.headers.update(digest_header(case.body))
        case.query, case.body = (self._real(each, good.names) for each in (case.query, case.body))
        if isinstance(case.body, dict) and isinstance(url := case.body.get("url"), str):
            case.body["url"] = f"{self.stock.service.url}/{url}"  # no other host is ever named

    def _real(self, value, names, name=None):
        if isinstance(value, dict):
            return {name: self._real(inner, names, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._real(inner, names) for inner in value]
        is_id = name in names and isinstance(value, str) and UUID.fullmatch(value)
        return self._name(name, value, names) if is_id else value

    def _name(self, name, generated, names):
        used = self.random.choice(self.used[name] or [generated])
        return self.random.choices([names[name], used, generated], weights=[6, 3, 1])[0]


@pytest.fixture
async def steering(stock, monkeypatch):
    # Schemathesis also sends malformed HTTP, which `fragline serve` keeps out of its log.
    monkeypatch.setattr(logging.getLogger("aiohttp.server"), "filters", [is_our_fault])
    for media_type in {route.takes for route in ROUTES} - {None, "application/octet-stream"}:
        schemathesis.serializer.alias(media_type, "application/octet-stream")
    steering = Steering(stock, await cookie_of(stock.api))

    @schemathesis.hook
    def before_call(context, case, kwargs):
        steering.steer(case)

    yield
    schemathesis.hooks.unregister(before_call)


def search(schema):
    """What was found wrong, and the operations that were seen to succeed."""
    wrong, succeeded = {}, set()
    for event in from_schema(schema).execute():
        if isinstance(event, events.FatalError):
            raise event.exception
        if isinstance(event, events.NonFatalError):
            wrong[event.label, "error"] = repr(event.value)
        if isinstance(event, events.ScenarioFinished):
            recorder = event.recorder
            for each in recorder.interactions.values():
                if each.response and each.response.status_code < 300:
                    succeeded.add(recorder.label)
            for check in (check for checks in recorder.checks.values() for check in checks):
                if check.status is Status.FAILURE:
                    info = check.failure_info
                    wrong[recorder.label, check.name] = f"{info.failure}\n{info.code_sample}"
    return wrong, succeeded


async def test_generated_requests_get_the_replies_that_the_document_names(stock, steering):
    api, config = stock.api, schemathesis.Config.from_dict(CONFIG)
    schema = schemathesis.openapi.from_dict(await api.read("/openapi.json"), config=config)
    schema.validate()
    key = {"Authorization": f"Bearer {api.key}"}
    schema.config.update(base_url=api.url + API_PREFIX, headers=key)
    wrong, succeeded = await asyncio.to_thread(search, schema)
    assert not wrong, "\n\n".join(f"{where}: {what[:3000]}" for where, what in wrong.items())
    assert succeeded == {f"{r.method} {r.path.removeprefix(API_PREFIX)}" for r in ROUTE_OF.values()}
    registered = [*await api.every("/pipeline-endpoints"), *await api.every("/webhooks")]
    assert all(each["url"].startswith(stock.service.url) for each in registered)

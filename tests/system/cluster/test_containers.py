"""What can be checked of the Dockerfile and the Compose file without a Docker engine."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from api.server.settings import ALL_ROLES, Settings, load_settings
from tests.support.processes import fragline

ROOT = Path(__file__).parents[3]
SECRETS = dict.fromkeys(
    ("POSTGRES_PASSWORD", "MINIO_PASSWORD", "FRAGLINE_SECRET_KEY"), "5ec2e7" * 4
)


def compose_config(site, variables):
    command = [site.program("docker-compose"), "--env-file", os.devnull, "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def test_compose_has_no_default_secrets(site):
    for name in SECRETS:
        done = compose_config(site, SECRETS | {name: ""})
        assert done.returncode
        assert name in done.stderr


async def test_compose_gives_every_role_settings_and_flags_that_fragline_takes(site, monkeypatch):
    done = compose_config(site, SECRETS)
    assert done.stderr == ""
    services = json.loads(done.stdout)["services"]
    ours = [each for each in services.values() if "FRAGLINE_KAFKA" in each["environment"]]
    assert {role for each in ours for role in each["command"][-1].split(",")} == ALL_ROLES
    for each in ours:
        assert (await fragline(*each["command"], "--help")).status == 0
        monkeypatch.setattr(os, "environ", each["environment"])
        settings = load_settings()
        monkeypatch.undo()
        given = {
            n.removeprefix("FRAGLINE_").lower() for n in each["environment"] if "AWS_" not in n
        }
        (port,) = services["api"]["ports"]
        assert settings.public_url == f"http://{port['host_ip']}:{port['published']}"
        assert given <= Settings.model_fields.keys()
        assert services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].endswith(
            settings.kafka
        )


@pytest.mark.parametrize("layout", [("api,ingest",)])
async def test_the_images_health_check_tells_a_live_server_from_a_dead_one(deployment):
    (server,) = deployment.servers
    _, *arguments = json.loads(
        re.search(r"^ +CMD (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1]
    )
    command = [sys.executable, *(each.replace("8420", str(server.port)) for each in arguments)]
    assert subprocess.run(command).returncode == 0  # noqa: ASYNC221
    await server.stop()
    assert subprocess.run(command, capture_output=True).returncode == 1  # noqa: ASYNC221

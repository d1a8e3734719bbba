import pytest

from services.site import USER
from tests.support.api import MAIN_STEPS
from tests.support.media import clip
from tests.support.processes import fragline

SASL = {
    "FRAGLINE_KAFKA": "{kafka_sasl}",
    "FRAGLINE_KAFKA_TLS": "true",
    "FRAGLINE_KAFKA_CA_FILE": "{root}/tls/ca.pem",
    "FRAGLINE_KAFKA_USERNAME": USER,
    "FRAGLINE_KAFKA_PASSWORD": "{password}",
}
SCRAM = SASL | {"FRAGLINE_KAFKA_SASL_MECHANISM": "SCRAM-SHA-512"}
CERTIFIED = {
    "FRAGLINE_KAFKA": "{kafka_mtls}",
    "FRAGLINE_KAFKA_TLS": "true",
    "FRAGLINE_KAFKA_CA_FILE": "{root}/tls/ca.pem",
    "FRAGLINE_KAFKA_CERT_FILE": "{root}/tls/cert.pem",
    "FRAGLINE_KAFKA_KEY_FILE": "{root}/tls/key.pem",
}
NO_KAFKA = dict.fromkeys(f"FRAGLINE_KAFKA{end}" for end in ("", "_PREFIX", "_PARTITIONS"))
NO_POSTGRES, NO_S3 = {"FRAGLINE_DATABASE_URL": None}, {"FRAGLINE_S3_URL": None}
WRONG = {
    "FRAGLINE_DATABASE_URL": [
        f"postgresql://{USER}:hunter2@{{nobody}}/postgres",
        f"postgresql://{USER}:hunter2@{{postgres}}/postgres",
        f"postgresql://{USER}:{{password}}@{{postgres}}/absent",
        f"postgresql://{USER}:hunter2@127.0.0.1:port/postgres",
        f"postgresql://{USER}:hunter2@{{minio}}/postgres",
    ],
    "FRAGLINE_KAFKA": ["{nobody}", "{minio}", "{kafka_sasl}"],
    "FRAGLINE_S3_URL": ["s3://absent/media"],
    "AWS_ENDPOINT_URL": ["http://{nobody}", "{minio}"],
    "AWS_ACCESS_KEY_ID": ["stranger", None],
    "AWS_SECRET_ACCESS_KEY": ["hunter2"],
    "FRAGLINE_KAFKA_REPLICATION": ["3"],
}


@pytest.fixture
def environment(environment, changes, site, unused_tcp_port, monkeypatch):
    names = {name: site.address(name) for name in site.ports} | vars(site)
    for name, text in changes.items():
        if text is None:
            monkeypatch.delenv(name)
        else:
            monkeypatch.setenv(name, text.format(**names, nobody=f"127.0.0.1:{unused_tcp_port}"))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        *(({name: text}, name) for name, texts in WRONG.items() for text in texts),
        (SASL | {"FRAGLINE_KAFKA_PASSWORD": "hunter2"}, "FRAGLINE_KAFKA_PASSWORD"),
        (SCRAM | {"FRAGLINE_KAFKA_PASSWORD": "hunter2"}, "FRAGLINE_KAFKA_PASSWORD"),
        (SASL | {"FRAGLINE_KAFKA_SASL_MECHANISM": "SCRAM-SHA-256"}, "KAFKA_SASL_MECHANISM"),
        (SASL | {"FRAGLINE_KAFKA_CA_FILE": ""}, "FRAGLINE_KAFKA_CA_FILE"),
        (SASL | {"FRAGLINE_KAFKA": "{kafka_mtls}"}, "TLS"),
    ],
)
@pytest.mark.usefixtures("environment")
async def test_a_wrong_setting_stops_the_start_with_one_line_that_names_it(site, named):
    line = (await fragline("serve", "--port", 0)).only_error
    assert named in line
    assert "hunter2" not in line
    assert site.password not in line


@pytest.mark.parametrize(
    "changes",
    [
        SASL,
        SCRAM,
        CERTIFIED,
        {"FRAGLINE_KAFKA": "{nobody}, {kafka}"},
        NO_KAFKA,
        NO_POSTGRES,
        NO_S3,
        NO_KAFKA | NO_POSTGRES,
        NO_KAFKA | NO_S3,
        NO_POSTGRES | NO_S3,
    ],
)
async def test_the_main_job_on_any_mix_of_back_ends_and_on_a_guarded_kafka(api):
    run_id = await api.start(MAIN_STEPS, await api.upload(clip(audio=False)))
    await api.succeeded(run_id, limit_s=25)  # so not by the reconciling sweep
    await api.has_each_window_once(run_id, {"frames": 3, "scenes": 3})


@pytest.mark.parametrize("changes", [{}])
@pytest.mark.usefixtures("store")
async def test_a_process_that_differs_from_its_running_peers_is_refused():
    for named, env in {
        "FRAGLINE_KAFKA": dict.fromkeys(NO_KAFKA, ""),
        "FRAGLINE_KAFKA_PREFIX": {"FRAGLINE_KAFKA_PREFIX": "other."},
        "FRAGLINE_SECRET_KEY": {"FRAGLINE_SECRET_KEY": "another secret key"},
    }.items():
        assert f"{named} differs" in (await fragline("serve", "--port", 0, env=env)).only_error
    assert (await fragline("keys", "list", env=dict.fromkeys(NO_KAFKA, ""))).status == 0

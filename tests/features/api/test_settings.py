import pytest

from api.server.backends import make_store
from api.server.settings import load_settings
from store.errors import SetupError

KAFKA = {"KAFKA": "127.0.0.1:1"}


@pytest.fixture
def given(no_outside_settings, tmp_path, monkeypatch):
    def load(variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"FRAGLINE_{name}", value)
        return load_settings(data=tmp_path)

    return load


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"DATABASE_URL": "postgresql://u:hunter2@127.0.0.1/x"}, "SECRET_KEY"),
        ({"DATABASE_URL": "mysql://u:hunter2@127.0.0.1/x"}, "DATABASE_URL"),
        ({"S3_URL": "http://127.0.0.1:9000/bucket"}, "S3_URL"),
        ({"S3_URL": "s3://u:hunter2@bucket"}, "S3_URL"),
        ({"KAFKA": "kafka://127.0.0.1:9092"}, "KAFKA"),
        ({"KAFKA": "127.0.0.1:99999"}, "KAFKA"),
        ({"KAFKA_PREFIX": "fleet."}, "KAFKA too"),
        (KAFKA | {"KAFKA_PREFIX": "my fleet"}, "KAFKA_PREFIX"),
        (KAFKA | {"KAFKA_PASSWORD": "hunter2"}, "KAFKA_USERNAME"),
        (KAFKA | {"KAFKA_USERNAME": "u"}, "KAFKA_PASSWORD"),
        (KAFKA | {"KAFKA_CA_FILE": __file__}, "KAFKA_TLS"),
        (KAFKA | {"KAFKA_TLS": "true", "KAFKA_CA_FILE": "/no/such"}, "KAFKA_CA_FILE"),
        (KAFKA | {"KAFKA_TLS": "true", "KAFKA_CA_FILE": __file__}, "KAFKA_CA_FILE"),
        (KAFKA | {"KAFKA_TLS": "true", "KAFKA_CERT_FILE": __file__}, "KAFKA_CERT_FILE"),
    ],
)
def test_settings_that_cannot_work_are_named_and_no_secret_is_shown(given, variables, named):
    with pytest.raises(SetupError, match=f"FRAGLINE_{named}") as refusal:
        make_store(given(variables))
    assert "hunter2" not in str(refusal.value)


def test_addresses_as_other_tools_write_them(given):
    settings = given(
        {
            "DATABASE_URL": "postgres://u@db/x?sslmode=require\r",
            "SECRET_KEY": "k" * 16,
            "KAFKA": "a:9092, [::1]:9093,b",
        }
    )
    assert settings.database_url.get_secret_value() == "postgresql://u@db/x?sslmode=require"
    assert settings.kafka == "a:9092,[::1]:9093,b"

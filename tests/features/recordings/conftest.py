from tests.features.ingest.conftest import pass_time  # noqa: F401

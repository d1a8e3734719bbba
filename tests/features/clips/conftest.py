from tests.features.client.test_sync import card  # noqa: F401

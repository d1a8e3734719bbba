from tests.control.conftest import endpoint, serve, webhook  # noqa: F401

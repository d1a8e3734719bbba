from tests.features.control.conftest import (
    endpoint,  # noqa: F401
    serve,  # noqa: F401
    webhook,  # noqa: F401
)

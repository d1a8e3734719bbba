import pytest

from tests.features.control.conftest import (
    endpoint,  # noqa: F401
    serve,  # noqa: F401
)
from tests.support.faces import face_model


@pytest.fixture
def with_face_model(environment, monkeypatch):
    """List it before `api`."""
    monkeypatch.setenv("FRAGLINE_FACE_MODEL", str(face_model()))

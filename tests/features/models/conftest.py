import pytest

from tests.features.control.conftest import endpoint, serve  # noqa: F401
from tests.features.models.support import told


@pytest.fixture
async def model(endpoint):  # noqa: F811
    return await endpoint(told)

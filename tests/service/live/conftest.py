import pytest

from tests.service.live.shops import Shop


@pytest.fixture
def shop(http, name):
    return Shop(http, name).put(refit="manual")

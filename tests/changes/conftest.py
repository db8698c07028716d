import pytest

from support.deploys import Deploys


@pytest.fixture
def job(tmp_path):
    return Deploys(tmp_path)

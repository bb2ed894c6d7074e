import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs the tests that need a broker, which mostly wait, while another runs the rest."""
    for item in items:
        if item.get_closest_marker("kafka"):
            item.add_marker(pytest.mark.xdist_group("kafka"))


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets (lastfm, yelp, movielens, open-bandit, dsjson)."""
    if not os.environ.get("HUCB_TEST_DATA"):
        pytest.skip("set HUCB_TEST_DATA to the folder of public data sets")
    return Path(os.environ["HUCB_TEST_DATA"])

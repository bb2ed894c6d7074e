import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that need a broker mostly wait, so they run in two lanes, beside a third for the rest."""
    for item in items:
        if item.get_closest_marker("kafka"):
            item.add_marker(pytest.mark.xdist_group(f"kafka-{item.path.stem < 'test_d'}"))


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets (lastfm, yelp, movielens, open-bandit, dsjson)."""
    if not os.environ.get("HUCB_TEST_DATA"):
        pytest.skip("set HUCB_TEST_DATA to the folder of public data sets")
    return Path(os.environ["HUCB_TEST_DATA"])

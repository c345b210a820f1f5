import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of other projects' real files, which is not part of this repository."""
    folder = os.environ.get("JAXMC_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("JAXMC_TEST_DATA does not name a folder")
    return Path(folder)

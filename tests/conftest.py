import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("EVALKIT_PUBLIC_DATA")
    if not folder:
        pytest.skip("EVALKIT_PUBLIC_DATA does not name the folder of public data sets")
    return Path(folder).resolve()

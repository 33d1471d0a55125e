import os
from pathlib import Path

import pytest

# Before anything can import Prefect or Great Expectations.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    GX_ANALYTICS_ENABLED="false",
)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data, which may not be redistributed."""
    folder = os.environ.get("LOANSCORE_TEST_DATA")
    if not folder:
        pytest.skip("LOANSCORE_TEST_DATA is not set")
    return Path(folder)

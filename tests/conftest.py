import json
import os
from pathlib import Path
from types import SimpleNamespace

import polars as pl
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


@pytest.fixture(scope="session")
def case(real_data):
    """Looks up a published reference case, with its data and its own test of closeness."""
    folder = real_data / "reference"
    cases = {case["id"]: case for case in json.loads((folder / "cases.json").read_text())["cases"]}

    def find(name):
        found = cases[name]
        tolerance = found["tolerance"]
        return SimpleNamespace(
            **found,
            frame=found["data"] and pl.read_csv(folder / found["data"], infer_schema_length=None),
            path=found["data"] and folder / found["data"],
            near=lambda value: pytest.approx(value, rel=tolerance["rtol"], abs=tolerance["atol"]),
        )

    return find

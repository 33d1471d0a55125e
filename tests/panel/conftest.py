import pytest

from loanscore.data.ingest import ingest
from loanscore.data.lake import scan_performance
from loanscore.data.simulator import simulate
from loanscore.data.simulator.macro import synthetic_macro
from loanscore.sampling.panel.histories import Portfolio
from loanscore.workspace import Workspace


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    """12,000 synthetic loans of 2004 to 2007, which meet the downturn at different ages."""
    folder = tmp_path_factory.mktemp("lake")
    vintages = ["2004Q1", "2005Q3", "2006Q3", "2007Q3"]
    workspace = Workspace(folder / "workspace")
    ingest(simulate(folder / "files", vintages=vintages, loans_per_vintage=3000), workspace)
    return workspace


@pytest.fixture(scope="session")
def portfolio(lake):
    return Portfolio.of(lake)


@pytest.fixture(scope="session")
def economy():
    return synthetic_macro()


@pytest.fixture(scope="session")
def months(lake):
    """The stored monthly rows, against which samples are checked."""
    columns = ["months_delinquent", "is_property_taken", "zero_balance_code", "balance_usd"]
    return scan_performance(lake).select("loan_id", "month", *columns).collect()

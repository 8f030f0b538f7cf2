import pytest

from bidder.ctr.training import fit
from replay.logs.generator import synthetic_day


@pytest.fixture(scope="package")
def days():
    return [synthetic_day(index, rows=200_000, seed=3) for index in range(3)]


@pytest.fixture(scope="package")
def fitted(days):
    return fit(days[:2], synthetic=True)

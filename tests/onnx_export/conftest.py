import pytest
from onnx_export.sample_data import OPTIONS, TRAIN

from steadynet import SteadyRegressor


@pytest.fixture(scope="session")
def regressor():
    """Return a fitted model that has a stage of every type."""
    return SteadyRegressor(effort="fast", **OPTIONS).fit(TRAIN, "price")

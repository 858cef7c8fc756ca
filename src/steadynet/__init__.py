"""Neural networks for tables that have bad values in them."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi are imported on first access, so that `steadynet --help` loads neither
# Numba nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Column roles, and extraction of feature arrays by them."""

from steadynet.tables.schema.schema import Schema

__all__ = ["Schema"]

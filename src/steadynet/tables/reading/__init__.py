"""Read a table from a text file, a workbook or Parquet."""

from steadynet.tables.reading.api import Reading, read, read_chunks, read_table

__all__ = ["Reading", "read", "read_chunks", "read_table"]

"""The work of `steadynet predict`: one file in chunks, and many files in parallel."""

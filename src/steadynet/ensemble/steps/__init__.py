"""The steps of `SteadyModel.fit`. Each takes values and returns a named result."""

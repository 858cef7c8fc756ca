"""Table input and output, column roles, synthetic data and fault injection."""

"""The evidence that separates erroneous cells from real extreme values."""

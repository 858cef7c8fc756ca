"""Numeric features of a text column: character n-gram projections and embedded numbers."""

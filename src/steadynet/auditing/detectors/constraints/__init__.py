"""Constraints that are learnt from a table despite its errors, and their violations."""

"""Parsers for numbers, dates, missing tokens and categories."""

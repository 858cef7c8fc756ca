"""Detectors of misspelled and malformed text."""

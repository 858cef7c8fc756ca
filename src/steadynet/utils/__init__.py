"""Validation, data frame, statistics, splitting, threading and file functions."""

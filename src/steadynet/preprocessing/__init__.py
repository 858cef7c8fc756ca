"""Encodings of features, sentinel detection and the split of X from y."""

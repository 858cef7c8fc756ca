"""Compiled code of the encoders. A change to this directory invalidates its compile cache."""

"""The review of findings by a person: the findings file, and the decisions marked in it."""

"""The audit: findings, their messages and their ranking."""

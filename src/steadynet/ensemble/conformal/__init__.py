"""Conformal prediction intervals, and their widening for uncertain inputs."""

"""Numba kernels. They check no bounds: the caller allocates and sizes every buffer."""

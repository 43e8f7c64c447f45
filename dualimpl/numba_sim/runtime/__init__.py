"""The scheduler, the memory model and the checks, in numba.

They are compiled once, to an object file that `jit` caches, so most processes never import this package.
All addresses are plain integers, and nothing here allocates or raises.
"""

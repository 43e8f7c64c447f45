"""The operators' definitions, in plain NumPy. Arguments are taken to be valid; results are new arrays."""

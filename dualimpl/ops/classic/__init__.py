"""The plans of the published kernels, a module for each operator."""

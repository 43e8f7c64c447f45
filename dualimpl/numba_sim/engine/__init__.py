"""Runs a compiled kernel: its memory, the order of its work-items, and running it again.

memory, workspace      a launch's buffers, and the structures of `abi` that describe them
scheduler, access      in numba: the loop over groups, and the way from a simulated pointer to a byte
supervisor             threads, progress and Ctrl-C
strategy, replay       how to run, and starting over when that proves wrong
"""

"""The cases of `dualimpl check`: their data, the fixed and the random ones, and running them in workers."""

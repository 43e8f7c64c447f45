"""The simulator as an OpenCL platform, behind `dualimpl run` and `pytest --dualimpl`.

The program under test, the host, loads a small C library in place of a driver. That library passes each call
on to a Python process, the worker, and the two share the memory of buffers.

shim                       the C library
server, program            the socket that hosts connect to; starting and watching a program
worker, process, host      one host process, and one of its calls
api                        the OpenCL functions
commands, storage, checks  queues, device memory, and the faults that lie between commands
launching, simulator       building and launching kernels
real_device, on_device     `--device`
reporter, summary          findings, and where in the host they come from
"""

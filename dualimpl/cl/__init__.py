"""Runs Launches on an OpenCL device. Importing this package loads pyopencl."""

from dualimpl.cl.choice import REMEDY, Candidate, default_device, survey
from dualimpl.cl.device import Device, device_of
from dualimpl.cl.profile import profile_of
from dualimpl.cl.transfer.download import download
from dualimpl.cl.transfer.pool import release_memory

__all__ = [
    "REMEDY",
    "Candidate",
    "Device",
    "default_device",
    "device_of",
    "download",
    "profile_of",
    "release_memory",
    "survey",
]

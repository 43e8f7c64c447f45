"""Runs Launches on an OpenCL device. Importing this package loads pyopencl."""

from dualimpl.cl.choice import REMEDY, Candidate, default_device, survey
from dualimpl.cl.device import Device, device_of
from dualimpl.cl.download import download
from dualimpl.cl.pool import release_memory
from dualimpl.cl.profile import profile_of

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

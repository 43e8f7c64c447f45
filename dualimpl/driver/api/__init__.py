"""The OpenCL API. Each function is written once, under its own name, and `registry` finds it by that."""

from dualimpl.driver.api import (
    buffers,
    contexts,
    devices,
    events,
    image_transfers,
    images,
    kernels,
    launches,
    linking,
    programs,
    samplers,
    svm,
    transfers,
)
from dualimpl.driver.api.registry import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "buffers",
    "contexts",
    "devices",
    "events",
    "image_transfers",
    "images",
    "kernels",
    "launches",
    "linking",
    "programs",
    "samplers",
    "svm",
    "transfers",
]

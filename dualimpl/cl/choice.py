"""Which device to use: a GPU, then a system CPU driver, then the bundled one, if it can build."""

import os
import shutil
import sys
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyopencl as cl

from dualimpl.cl.device import POCL, Device, device_in, target_of
from dualimpl.errors import BuildError, DeviceError
from dualimpl.launch import Program

REMEDY = (
    "Install your GPU's OpenCL driver, or a CPU one: `apt install pocl-opencl-icd` on Debian and Ubuntu, "
    "dualimpl's extra `cpu` on other x86-64 Linux, `conda install -c conda-forge pocl` elsewhere."
)

_BUNDLED_VERSION = "3.0-rc2"  # what the pocl-binary-distribution wheel calls itself
_PROBE = Program("__kernel void probe(__global int *out) { out[get_global_id(0)] = 1; }")
_CHOOSING = threading.Lock()


@dataclass(frozen=True, slots=True)
class Candidate:
    """A device as `dualimpl devices` lists it. `selector` is the value of PYOPENCL_CTX that picks it."""

    name: str
    platform: str
    kind: str
    selector: str
    target: str
    bundled: bool
    problem: str | None
    chosen: bool


def default_device() -> Device:
    """The device that PYOPENCL_CTX names, or else the best one that works."""
    if _process_with_drivers() != os.getpid():
        raise DeviceError(
            "OpenCL was in use before this process was forked, and its drivers would hang. "
            'Start workers with multiprocessing.get_context("spawn").'
        )
    with _CHOOSING:
        choice = _choose(os.environ.get("PYOPENCL_CTX"))
    if isinstance(choice, str):
        raise DeviceError(choice)
    return choice


def survey() -> list[Candidate]:
    """Every device, best first."""
    try:
        chosen = default_device().handle
    except DeviceError:
        chosen = None
    return [
        Candidate(
            name=device.name.strip(),
            platform=f"{device.platform.name} {device.driver_version}",
            kind=_kind(device),
            selector=selector,
            target=target_of(device),
            bundled=_is_bundled(device),
            problem=opened if isinstance(opened := _open(device), str) else None,
            chosen=chosen is not None and device == chosen,
        )
        for selector, device in _ranked()
    ]


@cache
def _process_with_drivers() -> int:
    return os.getpid()


@cache
def _choose(selector: str | None) -> Device | str:
    if selector:
        try:
            devices = cl.choose_devices(interactive=False, answers=selector.split(":"))[:1]
        except (cl.Error, RuntimeError) as error:
            return f"PYOPENCL_CTX={selector} names no device ({error}). `dualimpl devices` lists them."
    else:
        devices = [device for _, device in _ranked()]
    problems = []
    for device in devices:
        opened = _open(device)
        if isinstance(opened, Device):
            return opened
        problems.append(f"  {device.name.strip()}: {opened}")
    if any(platform.name == POCL and not _devices(platform) for platform in _platforms()):
        problems.append(
            "  PoCL offers no device if it cannot write its cache: set POCL_CACHE_DIR to a folder."
        )
    if selector:
        headline = f"The device that PYOPENCL_CTX={selector} names is not usable."
    else:
        headline = "No OpenCL device is usable." if problems else "No OpenCL device was found."
    return "\n".join([headline, *problems, REMEDY])


def _platforms() -> list[cl.Platform]:
    try:
        return list(cl.get_platforms())
    except cl.Error:  # The loader treats having no driver as an error.
        return []


def _ranked() -> list[tuple[str, cl.Device]]:
    found = [
        (f"{platform_number}:{number}", device)
        for platform_number, platform in enumerate(_platforms())
        for number, device in enumerate(_devices(platform))
    ]
    order = ["GPU", "accelerator", "CPU"]
    return sorted(found, key=lambda entry: (order.index(_kind(entry[1])), _is_bundled(entry[1])))


def _devices(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # A driver whose hardware is absent must not hide the others.
        return []


def _kind(device: cl.Device) -> str:
    if device.type & cl.device_type.GPU:
        return "GPU"
    return "CPU" if device.type & cl.device_type.CPU else "accelerator"


def _is_bundled(device: cl.Device) -> bool:
    return device.platform.name == POCL and device.driver_version == _BUNDLED_VERSION


@cache
def _open(handle: cl.Device) -> Device | str:
    """The device, or why it cannot be used."""
    if not handle.endian_little:
        return "it is big-endian"
    # PoCL links a kernel at its first launch, and aborts the process if that fails.
    # Conda's build brings a linker of its own.
    links = handle.platform.name == POCL and _kind(handle) == "CPU" and sys.platform == "linux"
    if links and not shutil.which("ld") and not any(Path(sys.prefix, "bin").glob("*-conda-*-ld")):
        return "it needs the linker `ld` on the PATH (`apt install binutils`)"
    try:
        device = device_in(cl.Context([handle]), handle)
        device.build(_PROBE)
    except (cl.Error, BuildError) as error:
        reason = str(error).strip().splitlines()[0]
        if "unknown target CPU" in str(error):
            return f"its compiler is older than this processor ({reason})"
        return f"it cannot build a kernel ({reason})"
    return device

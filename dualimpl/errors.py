"""The exceptions that dualimpl adds. Bad arguments raise plain ValueError and TypeError."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dualimpl.findings import Finding

if TYPE_CHECKING:
    from dualimpl.saved import SavedLaunch


class BuildError(Exception):
    """The source does not compile, or uses something that the simulator does not offer."""


class OptionError(BuildError, ValueError):
    """A build option is unknown or malformed."""


class UnsupportedError(BuildError):
    """The source is valid OpenCL C, but uses something that the simulator does not run."""


class DeviceError(Exception):
    """No OpenCL device is usable, or the device refused a launch."""


class LaunchRefused(DeviceError):
    """The device would not start a kernel, which so changed nothing. One that needs less may still run."""


class KernelFault(Exception):
    """A simulated kernel did something wrong. `findings` has its warnings and notes as well."""

    def __init__(self, findings: Sequence[Finding], launch: "SavedLaunch | None" = None) -> None:
        super().__init__(findings)
        self.findings = list(findings)
        self._launch = launch

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the launch with its sources and inputs, for `dualimpl sim` to replay."""
        if not self._launch:
            raise ValueError("this fault did not keep a launch; docs/saved-launches.md says which do")
        self._launch.save(folder)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

"""The exceptions that dualimpl adds. Bad arguments raise plain ValueError and TypeError."""

from collections.abc import Sequence

from dualimpl.findings import Finding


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

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

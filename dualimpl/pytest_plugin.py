"""The pytest plugin: a `backend` fixture, and `--dualimpl`, which checks every pyopencl launch.

pytest loads this in every project where dualimpl is installed, so it imports nothing until it is used.
"""

from contextlib import ExitStack
from typing import Any

import pytest

_TALLY = "dualimpl_tally"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dualimpl")
    group.addoption(
        "--dualimpl", action="store_true", help="replay every pyopencl kernel launch in the simulator first"
    )
    group.addoption(
        "--dualimpl-ignore", action="append", default=[], metavar="KIND", help="switch a kind of finding off"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--dualimpl"):
        config.pluginmanager.register(_LaunchChecker(config))


@pytest.fixture(params=["reference", "sim", "cl"])
def backend(request: pytest.FixtureRequest) -> str:
    """Each back end's name in turn. `cl` is skipped, with the reason, where no device is usable."""
    if request.param == "cl":
        from dualimpl import DeviceError, cl

        try:
            cl.default_device()
        except DeviceError as error:
            if request.config.getoption("--require-device", False):  # an option that a project may define
                raise
            pytest.skip(str(error))
    return str(request.param)


class _LaunchChecker:
    def __init__(self, config: pytest.Config) -> None:
        from dualimpl.intercept import Monitor, intercepting

        try:
            self.monitor = Monitor(config.getoption("--dualimpl-ignore"))
        except ValueError as error:
            raise pytest.UsageError(f"--dualimpl-ignore: {error}") from None
        hooks = ExitStack()
        hooks.enter_context(intercepting(self.monitor))
        config.add_cleanup(hooks.close)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workeroutput"):  # under xdist
            tally = self.monitor.tally
            session.config.workeroutput[_TALLY] = (
                tally.checked,
                tally.faulty,
                dict(tally.unchecked),
                tally.warnings,
            )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if counts := getattr(node, "workeroutput", {}).get(_TALLY):
            self.monitor.tally.add(*counts)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(str(self.monitor.tally))

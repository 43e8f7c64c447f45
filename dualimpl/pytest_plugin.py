"""The pytest plugin: a `backend` fixture, and `--dualimpl`, which runs the tests' OpenCL on the simulator.

pytest loads this in every project where dualimpl is installed, so it imports nothing until it is used.
"""

import os
import sys
from argparse import Namespace
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from dualimpl.driver.pytest_session import Session

_CHECKER, _COVERAGE = "dualimpl-checker", "dualimpl-coverage"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("dualimpl").addoption
    add("--dualimpl", action="store_true", help="run OpenCL on the simulator, and check every launch")
    add("--dualimpl-device", action="store_true", help="as --dualimpl, and compare with the OpenCL device")
    add("--dualimpl-coverage", type=Path, metavar="FILE", help="write the kernels' coverage as LCOV")
    add("--dualimpl-imitate", metavar="FAMILY", help="the family of devices that the tests see")
    add(
        "--dualimpl-ignore",
        action="append",
        default=[],
        metavar="KIND[:KERNEL[:LINE]]",
        help="switch a kind of finding off",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may use OpenCL as it is imported."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)


def _start(config: pytest.Config, options: Namespace) -> None:
    if (
        options.dualimpl_coverage
        and not _is_xdist_worker()
        and not config.pluginmanager.has_plugin(_COVERAGE)
    ):
        config.pluginmanager.register(_Coverage(config, options.dualimpl_coverage), _COVERAGE)
    if not (options.dualimpl or options.dualimpl_device) or config.pluginmanager.has_plugin(_CHECKER):
        return
    from dualimpl.driver.settings import Ignore, Settings, require_linux
    from dualimpl.errors import DeviceError

    try:
        require_linux("it")
        from dualimpl.driver import pytest_session

        ignore = tuple(map(Ignore.parse, options.dualimpl_ignore))
        settings = Settings(ignore, imitate=options.dualimpl_imitate, device=options.dualimpl_device)
        shares_server = _is_xdist_worker() and pytest_session.is_offered()
        capture = config.pluginmanager.get_plugin("capturemanager")
        # The server must inherit the real terminal, to say why it died.
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            session = None if shares_server else pytest_session.Session(settings)
    except (DeviceError, OSError, ValueError) as error:
        raise pytest.UsageError(f"--dualimpl: {error}") from None
    pytest_session.raise_faults()
    config.pluginmanager.register(_Checker(session), _CHECKER)


def _is_xdist_worker() -> bool:
    """Its variable is inherited, so a pytest that a test starts has it too, but is started by its name."""
    return "PYTEST_XDIST_WORKER" in os.environ and sys.argv[0] == "-c"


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


class _Checker:
    """Under xdist only the controller has a session, and sums up for all."""

    def __init__(self, session: "Session | None") -> None:
        self._session, self._text = session, ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._session:
            return
        summary = self._session.summary()
        # An error in a test's child process raises nothing, and the test may have missed it.
        self._text = "\n".join([*(entry.text for entry in summary.errors if summary.stopped), str(summary)])
        if (summary.stopped or summary.failures) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if not summary.checked and not session.config.option.collectonly:
            warning = pytest.PytestWarning("--dualimpl checked no kernel launch")
            session.config.issue_config_time_warning(warning, stacklevel=2)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._text:
            terminalreporter.write_line(self._text)


class _Coverage:
    """Counts the launches of every process that starts from now on: `di.Kernel`'s, and the platform's."""

    def __init__(self, config: pytest.Config, path: Path) -> None:
        from dualimpl.coverage import collecting

        self._collection = ExitStack()
        config.add_cleanup(self._collection.close)
        try:
            self._counted = self._collection.enter_context(collecting(path.absolute()))
        except ValueError as error:
            raise pytest.UsageError(f"--dualimpl-coverage: {error}") from None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        self._collection.close()
        terminalreporter.write_line(str(self._counted))

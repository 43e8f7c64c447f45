import signal

import pytest

from dualimpl import DeviceError


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the processes that some tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--require-device", action="store_true", help="fail, rather than skip, without an OpenCL device"
    )


@pytest.fixture(scope="session")
def device(request):
    """The default OpenCL device, a dualimpl.cl.Device."""
    from dualimpl import cl

    try:
        return cl.default_device()
    except DeviceError as error:
        reason = str(error)
    if request.config.getoption("--require-device"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)

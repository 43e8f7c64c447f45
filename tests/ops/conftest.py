import pytest


@pytest.fixture(params=["reference", "sim", "cl"])
def each_backend(request):
    if request.param == "cl":
        request.getfixturevalue("device")
    return request.param

import pytest

from dualimpl.launch import Signature
from dualimpl.numba_sim import choose_local_size


@pytest.mark.parametrize(
    ("global_size", "chosen"),
    [((1024,), (256,)), ((257,), (1,)), ((12, 100), (12, 20)), ((1, 1, 600), (1, 1, 60)), ((0, 4), (1, 4))],
)
def test_a_chosen_local_size_divides_the_global_size_and_fits_a_gpu(global_size, chosen):
    assert choose_local_size(global_size, Signature(())) == chosen

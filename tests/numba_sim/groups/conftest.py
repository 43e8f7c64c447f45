import pytest


@pytest.fixture
def one_of(kernel):
    """Makes the kernel with one body of a table. All of them share a source, so that clang runs only once."""

    def make(head, bodies, body, *options, **keywords):
        kernels = (f"{head.replace(' k(', f' k{number}(')}{each} }}" for number, each in enumerate(bodies))
        chosen = kernel("\n".join(kernels), *options, **keywords)
        chosen.name = f"k{list(bodies).index(body)}"
        return chosen

    return make

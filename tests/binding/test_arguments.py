"""Arguments against a signature: each is passed faithfully, or refused with its parameter's name."""

import re
import struct
from pathlib import Path

import numpy as np
import pytest

from dualimpl import Kernel, Local, Out, Tensor
from dualimpl.binding import bind, ndrange, program_of
from dualimpl.launch import Parameter, Signature

POINT = np.dtype([("tag", "u1"), ("x", "f4")], align=True)
EITHER = np.dtype({"names": ["f", "u"], "formats": ["f4", "u4"], "offsets": [0, 0]})
TYPES = {
    "uchar": "u1",
    "int": "i4",
    "uint": "u4",
    "ulong": "u8",
    "half": "f2",
    "float": "f4",
    "double": "f8",
    "float2": ("f4", 2),
    "int3": ("i4", 4),
    "point": POINT,
    "either": EITHER,
}


def declare(text):
    """`float *x, int n` as a signature."""
    parameters = []
    for local, name, star, label in re.findall(r"(local )?(\w+) (\*?)(\w+)", text):
        space = "local" if local else "global" if star else "value"
        parameters.append(Parameter(label, space, np.dtype(TYPES[name]), name + star))
    return Signature(tuple(parameters))


def bound(text, *arguments):
    return bind("k", declare(text), arguments)


def tensor(name, rank):
    pairs = [f"uint {name}_{word}_{axis}" for axis in "xyzw"[:rank] for word in ("stride", "step")]
    return ", ".join([f"uchar *{name}", *pairs, f"uint {name}_offset"])


@pytest.mark.parametrize(
    ("type_name", "value", "expected"),
    [
        ("int", -(2**31), struct.pack("i", -(2**31))),
        ("int", 2.0, struct.pack("i", 2)),
        ("uchar", True, b"\1"),
        ("ulong", 2**64 - 1, b"\xff" * 8),
        ("float", 3, struct.pack("f", 3)),
        ("float", 3.4028235e38, b"\xff\xff\x7f\x7f"),
        ("float", float("-inf"), struct.pack("f", float("-inf"))),
        ("half", 65504, b"\xff\x7b"),
        ("double", 5e-324, struct.pack("d", 5e-324)),
        ("float", np.array(1.5, "f4"), struct.pack("f", 1.5)),
        ("float2", (1, 2.5), struct.pack("2f", 1, 2.5)),
        ("float2", np.complex64(1 + 2j), struct.pack("2f", 1, 2)),
        ("float2", np.array((1, 2), [("x", "f4"), ("y", "f4")]), struct.pack("2f", 1, 2)),
        ("int3", np.array([1, 2, 3], "i4"), struct.pack("4i", 1, 2, 3, 0)),
        ("point", (7, 0.5), struct.pack("Bf", 7, 0.5)),
        ("point", {"x": 0.5, "tag": 7}, struct.pack("Bf", 7, 0.5)),
        ("either", {"u": 5}, struct.pack("I", 5)),
        ("either", np.float32(1), struct.pack("f", 1)),
    ],
)
def test_values_take_the_declared_type(type_name, value, expected):
    assert bound(f"{type_name} n", value).args[0].tobytes() == expected


@pytest.mark.parametrize(
    ("declaration", "argument", "reason"),
    [
        ("int n", 2**31, "cannot hold"),
        ("uint n", -1, "cannot hold"),
        ("int n", 2.5, "cannot hold"),
        ("int n", float("nan"), "cannot hold"),
        ("float n", 1e39, "cannot hold"),
        ("float n", 1e-50, "cannot hold"),
        ("double n", 10**400, "cannot hold"),
        ("half n", 65520, "cannot hold"),
        ("float n", np.float64(1), "needs float32, not float64"),
        ("int n", np.uint32(1), "needs int32, not uint32"),
        ("int n", "1", "needs a number"),
        ("int n", None, "needs a number"),
        ("int n", np.ones(1, "i4"), "needs a number"),
        ("float2 n", (1, 2, 3), "2 values"),
        ("float2 n", np.ones(2), "needs float32"),
        ("point n", (256, 0), "cannot hold"),
        ("point n", {"x": 1}, "all the keys"),
        ("float *n", np.ones(2), "convert it to float32"),
        ("point *n", np.ones(2, [("tag", "u1"), ("x", "f4")]), "cannot take"),
        ("uchar *n", np.ones(2, ">f4"), "byte order"),
        ("uchar *n", np.ones(2, object), "not plain data"),
        ("float *n", [1.0], "plain array"),
        ("float *n", np.ma.ones(2, "f4"), "plain array"),
        ("float *n", np.ones((2, 3), "f4", order="F"), "C-contiguous"),
        ("float *n", np.broadcast_to(np.float32(1), 3), "C-contiguous"),
        ("float *n", Out(np.frombuffer(bytes(4), "f4")), "read-only"),
        ("float *n", Tensor(np.ones(2, "f4")), "cannot take a Tensor"),
        ("float *n", Local(4), "plain array"),
        ("local float *n", np.ones(2, "f4"), "pass Local"),
        ("local float *n", Local(0), "positive"),
        (tensor("n", 1), Tensor(np.ones(3)[::-1]), "reversed"),
        (tensor("n", 1), Tensor(np.ones(3), step=(1, 1)), "has 1 dimensions"),
        (tensor("n", 1), Tensor(np.ones(3), step=1.5), "whole number"),
        (tensor("n", 1), Tensor(np.ones(3), step=2**29), "32 unsigned bits"),
        (tensor("n", 1), Tensor(np.ones(3), padding=-1), "padding"),
        (tensor("n", 1), Tensor(np.ones(3), padding=[(1, 1)] * 2), "padding"),
    ],
)
def test_a_bad_argument_is_refused_by_name(declaration, argument, reason):
    with pytest.raises((TypeError, ValueError), match=f"parameter 'n'.*{reason}"):
        bound(declaration, argument)


def test_a_wrong_count_lists_the_parameters():
    with pytest.raises(TypeError, match=r"k\(x, n\) takes 2 arguments, but got 1"):
        bound("float *x, int n", np.ones(1, "f4"))


@pytest.mark.parametrize(
    ("type_name", "dtype"),
    [
        ("uchar", "f8"),
        ("float2", "f4"),
        ("float2", "c8"),
        ("float", "f4,f4"),
        ("point", POINT),
        ("either", "u4"),
    ],
)
def test_a_fitting_array_is_used_where_it_lies(type_name, dtype):
    array = np.zeros((2, 3), dtype)
    (buffer,) = bound(f"{type_name} *x", array).memory
    assert (buffer.ctypes.data, buffer.nbytes) == (array.ctypes.data, array.nbytes)


def test_roles():
    arguments = np.frombuffer(bytes(4), "f4"), np.ones(1, "f4"), Out(np.ones(0, "f4")), None
    *pointers, null = bound("float *a, float *b, float *c, float *d", *arguments).args
    assert [pointer.role for pointer in pointers] == ["input", "inout", "output"]
    assert null is None


def test_overlapping_arrays_are_one_buffer():
    x = np.arange(10, dtype="i4")
    binding = bound("int *a, int *b, int *c, int *d", x[4:7], x[1:3], x[2:5], x[7:])
    assert [(pointer.buffer, pointer.start) for pointer in binding.args] == [(0, 12), (0, 0), (0, 4), (1, 0)]
    binding.memory[0].view("i4")[:] = -1
    assert x.tolist() == [0, -1, -1, -1, -1, -1, -1, 7, 8, 9]


def test_a_strided_tensor_is_used_in_place_over_its_span():
    x = np.zeros((4, 6), "i4")
    binding = bound(tensor("t", 3), Tensor(x[1:3, 1::2], step=(2,)))
    assert binding.args[1:] == (8, 16, 24, 24, 0, 0, 0)
    assert (binding.memory[0].ctypes.data, binding.memory[0].nbytes) == (x[1, 1:].ctypes.data, 44)


@pytest.mark.parametrize("padding", [1, (0, 2), [(1, 0), (2, 3)], [(1,), (2,)]])
def test_padding_is_as_in_np_pad_and_writes_come_back(padding):
    x = np.arange(1, 7, dtype="i4").reshape(2, 3)[:, ::-1]
    padded = np.pad(x, padding)
    binding = bound(tensor("t", 2), Tensor(x, padding=padding))
    assert binding.memory[0].tobytes() == padded.tobytes()
    assert binding.args[1:] == (4, 4, padded.strides[0], padded.strides[0], 4 * np.flatnonzero(padded)[0])
    binding.memory[0].view("i4")[:] *= 10
    binding.copy_back()
    assert x.tolist() == [[30, 20, 10], [60, 50, 40]]


def test_a_padded_copy_never_hides_an_overlap():
    x = np.zeros(4, "i4")
    both = f"{tensor('a', 1)}, {tensor('b', 1)}"
    assert len(bound(both, Tensor(x, padding=1), Out(Tensor(x, padding=1))).memory) == 1
    with pytest.raises(ValueError, match="'a' overlaps 'b'"):
        bound(both, Tensor(x, padding=1), Tensor(x[1:]))


@pytest.mark.parametrize("last", ["first_offset", "first"])
def test_numbers_after_a_tensor_are_not_taken_for_its_strides(last):
    text = f"uchar *t, uint a, uint b, uint {last}, uint m, uint n"
    assert bound(text, Tensor(np.ones(3, "f4")), 7, 8).args[1:] == (4, 4, 0, 7, 8)


@pytest.mark.parametrize(
    ("sizes", "reason"),
    [
        (((6,), (4,), None), "does not divide"),
        (((4, 4), (4,), None), "as many dimensions"),
        (((4,), (0,), None), "local_size must lie"),
        (((-1,), None, None), "global_size must lie"),
        (((4.0,), None, None), "integer"),
        (((1, 1, 1, 1), None, None), "1 to 3"),
        (((4,), None, (-1,)), "global_offset must lie"),
    ],
)
@pytest.mark.parametrize("method", ["simulate", "run", "check"])
def test_bad_sizes(sizes, reason, method, device):
    with pytest.raises((TypeError, ValueError), match=reason):
        getattr(Kernel("kernel void k(void) {}", "k"), method)(*sizes[:2], global_offset=sizes[2])


def test_a_required_local_size_is_the_default_and_the_only_choice():
    signature = Signature((), (4, 2, 1))
    assert ndrange(signature, np.array([8, 8]), None, None) == ((8, 8), (4, 2), None)
    with pytest.raises(ValueError, match=r"requires the local size \(4, 2, 1\)"):
        Kernel("__attribute__((reqd_work_group_size(4, 2, 1))) kernel void k(void) {}", "k").simulate(
            (8, 8), (2, 2)
        )


def test_options_become_one_word_each():
    words = ("-DA=1", "-DB=x + y", f"-I{Path('my é').absolute()}", "-w")
    assert program_of("", "-D A=1 '-DB=x + y' -I \"my é\" -w").options == words
    assert program_of("", ["-D A=1", "-D", "B=x + y", "-I", Path("my é"), "-w"]).options == words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("-DC='1' -D D=' ' -U C", ("-DC='1'", "-DD=' '", "-UC")),
        (r"-DM=a\ b -DN='\n' -DP=c:\d", ("-DM=a b", r"-DN='\n'", r"-DP=c:\d")),
        (r'-DS=\"text\" -DT="a b" ' + "-DU='a + b'", ('-DS="text"', "-DT=a b", "-DU=a + b")),
    ],
)
def test_options_are_split_as_drivers_split_them(text, words):
    assert program_of("", text).options == words


def test_a_quote_that_is_never_closed():
    with pytest.raises(ValueError, match="never closed"):
        program_of("", '-DA="b')


def test_a_file_name_is_not_taken_for_source():
    with pytest.raises(ValueError, match=r"pass Path\('blur.cl'\)"):
        program_of("blur.cl")

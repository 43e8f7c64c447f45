import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.printf import render


@pytest.mark.parametrize(
    ("format", "argument", "expected"),
    [
        ("%d|", np.int32(-5), "-5|"),
        ("%u", np.int32(-1), "4294967295"),
        ("%hhd", np.int32(200), "-56"),
        ("%hx", np.int32(-1), "ffff"),
        ("%ld", np.int64(-(2**40)), "-1099511627776"),
        ("%+05d", np.int32(42), "+0042"),
        ("% d", np.int32(42), " 42"),
        ("%-5d|", np.int32(42), "42   |"),
        ("%06.3d", np.int32(-7), "  -007"),
        ("%.0d", np.int32(0), ""),
        ("%#o", np.int32(8), "010"),
        ("%#06X", np.int32(255), "0X00FF"),
        ("%#x", np.int32(0), "0"),
        ("%3c", np.int32(65), "  A"),
        ("%f", np.float64(1.5), "1.500000"),
        ("%08.2f", np.float32(-1.5), "-0001.50"),
        ("%#.0f", np.float64(2.5), "2."),
        ("%.2E", np.float64(12345), "1.23E+04"),
        ("%g", np.float64(1e-5), "1e-05"),
        ("%05f", np.float64("-inf"), " -inf"),
        ("%F", np.float64("nan"), "NAN"),
        ("%a", np.float64(10), "0x1.4p+3"),
        ("%.1A", np.float64(0.1), "0X1.AP-4"),
        ("%a", np.float64(0), "0x0p+0"),
        ("%6.3s|", "abcdef", "   abc|"),
        ("%#v4hhx", np.array([250, 251, 0, 1], "u1"), "0xfa,0xfb,0,0x1"),
        ("%2.2v2hlf", np.array([1, 2], "f4"), "1.00,2.00"),
        ("%v3ld", np.array([1, -2, 3], "i8"), "1,-2,3"),
        ("%v3hg", np.array([1, 0.5, 3, 99], "f2"), "1,0.5,3"),
        ("100%% %d %d", np.int32(1), "100% 1 %d"),
        ("%s", np.int32(1), "%s"),
        ("%n", np.int64(1), "%n"),
    ],
)
def test_conversions(format, argument, expected):
    assert render(format, [argument if isinstance(argument, str) else argument.tobytes()]) == expected


def test_a_kernel_prints_in_the_order_of_its_work_items(capsys):
    source = r"""kernel void k(global char *c) {
        int i = get_global_id(0);
        printf("%d %s %.1f %v3hlg %v2hhu \"é\"\n",
               c[i], i ? "yes" : "no", 0.5f * i, (float3)(1, 2, i), (uchar2)i);
    }"""
    run = di.Kernel(source, "k").simulate((2,), None, np.array([-1, 7], "i1"))
    assert run.output == capsys.readouterr().out == '-1 no 0.0 1,2,0 0,0 "é"\n7 yes 0.5 1,2,1 1,1 "é"\n'

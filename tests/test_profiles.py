"""The simulator takes on another device's language and limits."""

import json
from dataclasses import asdict

import numpy as np
import pytest

import dualimpl as di
from dualimpl.profiles import FAMILIES, DeviceProfile

BRANCHES = """kernel void k(global int *out) {
#if defined(cl_arm_integer_dot_product_int8)
    *out = 1;
#elif defined(cl_qcom_reqd_sub_group_size)
    *out = 2;
#elif defined(cl_intel_subgroups) && defined(__opencl_c_subgroups)
    *out = 3;
#elif defined(__AMDGCN__) && __OPENCL_VERSION__ == 200
    *out = 4;
#elif __NV_CL_C_VERSION && !defined(__opencl_c_generic_address_space)
    *out = 5;
#endif
}"""


@pytest.mark.parametrize(
    ("branch", "family"), list(enumerate(["mali", "adreno", "intel", "amd", "nvidia"], 1))
)
def test_each_family_takes_its_own_branch(branch, family):
    options = "-cl-std=CL2.0" if family == "amd" else "-cl-std=CL3.0"
    di.Kernel(BRANCHES, "k", options, imitate=family).simulate(1, None, di.Out(out := np.zeros(1, "i4")))
    assert out == branch
    assert DeviceProfile.from_dict(json.loads(json.dumps(asdict(FAMILIES[family])))) == FAMILIES[family]


@pytest.mark.parametrize(
    ("family", "source", "options", "reason"),
    [
        ("mali", "kernel void k(double x) {}", "", r"(?s)cl_khr_fp64.*imitating Mali"),
        ("amd", "kernel void k(void) {}", "-cl-std=CL3.0", r"goes up to OpenCL C 2\.0"),
    ],
)
def test_what_a_family_lacks_is_named(family, source, options, reason):
    with pytest.raises(di.BuildError, match=reason):
        di.Kernel(source, "k", options, imitate=family).simulate(1, None)


LIMITED = """kernel void k(local int *given, constant char *table) { local int own[8000]; own[0] = 0; }
kernel void picture(image2d_t a) {}
__attribute__((intel_reqd_sub_group_size(8))) kernel void eight(void) {}"""


@pytest.mark.parametrize(
    ("name", "group", "arguments", "reason"),
    [
        ("k", 1, (di.Local(769), None), "32,769 bytes of local memory; QUALCOMM Adreno.* has 32,768"),
        ("k", 2048, (di.Local(4), None), "allows 1024 work-items"),
        ("k", 1, (di.Local(4), np.zeros(65537, "i1")), "'table' takes 65,537 bytes of constant memory"),
        ("picture", 1, (di.Image(np.zeros((1, 16385), "u1")),), "16,385 along its width.*16,384"),
        ("eight", 1, (), "requires sub-groups of 8"),
    ],
)
def test_a_launch_past_a_family_s_limit_is_refused(name, group, arguments, reason):
    with pytest.raises(di.DeviceError, match=reason):
        di.Kernel(LIMITED, name, imitate="adreno").simulate(group, group, *arguments)


def test_a_launch_at_the_limit_runs():
    assert di.Kernel(LIMITED, "k", imitate="adreno").simulate(1, 1, di.Local(768), np.zeros(65536, "i1")).ok


@pytest.mark.parametrize("choice", [{"imitate": "apple"}, {"sub_group_size": 12}, {"sub_group_size": 0}])
def test_an_unknown_choice(choice):
    with pytest.raises(ValueError, match=f"{next(iter(choice))} must be"):
        di.Kernel("", "k", **choice)


@pytest.mark.parametrize("standard", ["CL1.2", "CL3.0"])
def test_under_check_the_simulator_has_the_device_s_macros(device, standard):
    if standard == "CL3.0" and device.profile.version < 300:
        pytest.skip("the device has no OpenCL 3.0")
    features = "images fp64 generic_address_space program_scope_global_variables subgroups".split()
    names = ["__IMAGE_SUPPORT__", "cl_khr_fp16", "cl_khr_3d_image_writes"]
    names += [f"__opencl_c_{feature}" for feature in features if standard == "CL3.0"]
    tests = "".join(f"#ifdef {name}\nout[{place}] = 1;\n#endif\n" for place, name in enumerate(names, 1))
    kernel = di.Kernel(
        f"kernel void k(global int *out) {{ *out = __OPENCL_VERSION__;\n{tests}}}", "k", f"-cl-std={standard}"
    )
    report = kernel.check(1, None, np.zeros(len(names) + 1, "i4"), device=True)
    assert report.ok, report


@pytest.mark.parametrize(
    ("family", "standard", "version"),
    [("nvidia", "CL1.2", 120), ("nvidia", "CL3.0", 300), ("intel", "CL1.2", 300)],
)
def test_only_nvidia_s_version_macro_follows_the_language(family, standard, version):
    source, out = "kernel void k(global int *out) { *out = __OPENCL_VERSION__; }", np.zeros(1, "i4")
    di.Kernel(source, "k", f"-cl-std={standard} -Werror", imitate=family).simulate(1, None, out)
    assert out[0] == version


def test_a_device_that_lacks_an_extension_is_left_out_of_a_check(device):
    source = "#ifndef cl_khr_fp16\n#error no half\n#endif\nkernel void k(global int *out) { *out = 1; }"
    report = di.Kernel(source, "k").check(1, None, di.Out(np.zeros(1, "i4"), 1))
    assert report.ok
    assert ("no half" in report.skipped.get("cl", "")) == ("cl_khr_fp16" not in device.extensions)
    assert (
        "imitates" in di.Kernel(source, "k", imitate="mali").check(1, None, np.zeros(1, "i4")).skipped["cl"]
    )


@pytest.mark.parametrize(
    ("choice", "is_kept"),
    [({}, True), ({"options": "-cl-denorms-are-zero"}, False), ({"imitate": "adreno"}, False)],
)
@pytest.mark.parametrize("count", [1, 1 << 18], ids=["quick", "optimised"])
def test_subnormal_numbers(choice, is_kept, count):
    source = """kernel void k(global float4 *x) {
        float4 v = x[get_global_id(0)];
        x[get_global_id(0)] = (float4)(v.x / 4, v.y * 4, v.z, v.w > 0);
    }"""
    tiny = 2.0**-127
    x = np.tile(np.float32([2 * tiny, tiny, tiny, tiny]), (count, 1))
    di.Kernel(source, "k", **choice).simulate(count, None, x)
    assert x[-1].tolist() == ([tiny / 2, tiny * 4, tiny, 1] if is_kept else [0, 0, tiny, 0])
    assert (x[-1, 2] * np.float32(1)).item() == tiny  # the caller's arithmetic is as it was


@pytest.mark.parametrize("group", [8, 64])
def test_under_check_sub_groups_have_the_device_s_size(device, group):
    if "__opencl_c_subgroups" not in device.profile.features:
        pytest.skip("the device has no sub-groups")
    source = "kernel void k(global uint *out) { out[get_global_id(0)] = sub_group_reduce_add(1); }"
    report = di.Kernel(source, "k", "-cl-std=CL3.0").check(group, group, np.zeros(group, "u4"), device=True)
    assert report.ok, report


def test_a_device_without_non_uniform_groups_is_left_out_of_a_check(device):
    source = "kernel void k(global int *out) { out[get_global_id(0)] = get_local_size(0); }"
    out = di.Out(np.zeros(3, "i4"), [2, 2, 1])
    report = di.Kernel(source, "k", "-cl-std=CL2.0").check(3, 2, out)
    assert report.ok
    assert ("cl" in report.backends) == device.profile.has_non_uniform_groups
    with pytest.raises(ValueError, match=r"before -cl-std=CL2\.0"):
        di.Kernel(source, "k").check(3, 2, out)

from dualimpl.frontend.signatures import kernel_names, signature, undefined_functions
from dualimpl.launch import Program

PROGRAM = Program(
    """
typedef image2d_t picture;
int elsewhere(int);
kernel void inner(global int *out) { local int two[2]; *out = two[0] + elsewhere(abs(1)); printf("a"); }
__attribute__((reqd_work_group_size(4, 2, 1), vec_type_hint(uint4), intel_reqd_sub_group_size(8)))
kernel void outer(picture a, write_only image3d_t b, sampler_t s, const global int *restrict in) {
    local float3 tile[4][3];
    tile[0][0] = 0;
    inner(0);
}
kernel void apart(void) {}
"""
)


def test_parameters():
    a, b, s, pointer = signature(PROGRAM, "outer").parameters
    assert (a.space, a.type_name, a.image_kind, a.access) == ("image", "picture", "image2d_t", "read_only")
    assert (b.image_kind, b.access, s.space) == ("image3d_t", "write_only", "sampler")
    assert (pointer.space, sorted(pointer.qualifiers)) == ("global", ["const", "restrict"])


def test_attributes():
    outer = signature(PROGRAM, "outer")
    assert (outer.required_local_size, outer.required_sub_group_size) == ((4, 2, 1), 8)
    assert outer.attributes == "reqd_work_group_size(4,2,1) vec_type_hint(uint4) intel_reqd_sub_group_size(8)"


def test_a_kernel_s_local_memory_is_its_own_and_its_callees():
    sizes = {name: signature(PROGRAM, name).local_bytes for name in kernel_names(PROGRAM)}
    assert list(sizes.items()) == [("inner", 8), ("outer", 12 * 16 + 8), ("apart", 0)]


def test_undefined_functions():
    assert undefined_functions(PROGRAM) == ["elsewhere"]

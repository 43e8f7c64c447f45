// Support for kernels that take tensors as Arm's Compute Library passes them.
//
// A tensor is a byte pointer, then a stride and a step for each dimension from x outwards, then the offset
// of its first element, all in bytes. A stride separates elements; a step separates work-items.

#ifndef DUALIMPL_HELPERS_H
#define DUALIMPL_HELPERS_H

#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

// Each of these passes its arguments through one more macro, so that they expand before they are pasted.
#define DUALIMPL_JOIN(a, b) a##b
#define DUALIMPL_JOIN3(a, b, c) a##b##c
#define EXPAND(x) x
#define VEC_DATA_TYPE(type, lanes) DUALIMPL_JOIN(type, lanes)
#define VLOAD(lanes) DUALIMPL_JOIN(vload, lanes)
#define VSTORE(lanes) DUALIMPL_JOIN(vstore, lanes)
#define CONVERT(x, type) (DUALIMPL_JOIN(convert_, type)((x)))
#define CONVERT_SAT(x, type) (DUALIMPL_JOIN3(convert_, type, _sat)((x)))

#define VECTOR_DECLARATION(t) \
    __global uchar *t##_ptr, uint t##_stride_x, uint t##_step_x, uint t##_offset_first_element_in_bytes
#define IMAGE_DECLARATION(t)                                                                           \
    __global uchar *t##_ptr, uint t##_stride_x, uint t##_step_x, uint t##_stride_y, uint t##_step_y, \
        uint t##_offset_first_element_in_bytes
#define TENSOR3D_DECLARATION(t)                                                                        \
    __global uchar *t##_ptr, uint t##_stride_x, uint t##_step_x, uint t##_stride_y, uint t##_step_y, \
        uint t##_stride_z, uint t##_step_z, uint t##_offset_first_element_in_bytes
#define TENSOR4D_DECLARATION(t)                                                                        \
    __global uchar *t##_ptr, uint t##_stride_x, uint t##_step_x, uint t##_stride_y, uint t##_step_y, \
        uint t##_stride_z, uint t##_step_z, uint t##_stride_w, uint t##_step_w,                        \
        uint t##_offset_first_element_in_bytes

// A tensor as one work-item sees it: `ptr` is at the work-item's own element.
typedef struct Vector {
    __global uchar *ptr;
    int offset_first_element_in_bytes, stride_x;
} Vector;

typedef struct Image {
    __global uchar *ptr;
    int offset_first_element_in_bytes, stride_x, stride_y;
} Image;

typedef struct Tensor3D {
    __global uchar *ptr;
    int offset_first_element_in_bytes, stride_x, stride_y, stride_z;
} Tensor3D;

typedef struct Tensor4D {
    __global uchar *ptr;
    int offset_first_element_in_bytes, stride_x, stride_y, stride_z, stride_w;
} Tensor4D;

static inline size_t dualimpl_steps(uint step_x, uint step_y, uint step_z)
{
    return get_global_id(0) * step_x + get_global_id(1) * step_y + get_global_id(2) * step_z;
}

// The third global id counts planes, `depth` of them to a batch.
static inline size_t dualimpl_batched_steps(uint step_x, uint step_y, uint step_z, uint step_w, uint depth)
{
    const size_t batch = get_global_id(2) / depth;
    return dualimpl_steps(step_x, step_y, 0) + (get_global_id(2) - batch * depth) * step_z + batch * step_w;
}

#define DUALIMPL_AT(ptr, offset, steps) (ptr) + (int)(offset) + (steps), (int)(offset)
#define DUALIMPL_VECTOR(t, steps) \
    ((Vector){DUALIMPL_AT(t##_ptr, t##_offset_first_element_in_bytes, steps), t##_stride_x})
#define DUALIMPL_IMAGE(t, steps) \
    ((Image){DUALIMPL_AT(t##_ptr, t##_offset_first_element_in_bytes, steps), t##_stride_x, t##_stride_y})
#define DUALIMPL_TENSOR3D(t, steps)                                                                        \
    ((Tensor3D){DUALIMPL_AT(t##_ptr, t##_offset_first_element_in_bytes, steps), t##_stride_x, t##_stride_y, \
                t##_stride_z})
#define DUALIMPL_TENSOR4D(t, steps)                                                                        \
    ((Tensor4D){DUALIMPL_AT(t##_ptr, t##_offset_first_element_in_bytes, steps), t##_stride_x, t##_stride_y, \
                t##_stride_z, t##_stride_w})

#define CONVERT_TO_VECTOR_STRUCT(t) DUALIMPL_VECTOR(t, dualimpl_steps(t##_step_x, 0, 0))
#define CONVERT_TO_IMAGE_STRUCT(t) DUALIMPL_IMAGE(t, dualimpl_steps(t##_step_x, t##_step_y, 0))
#define CONVERT_TO_TENSOR3D_STRUCT(t) DUALIMPL_TENSOR3D(t, dualimpl_steps(t##_step_x, t##_step_y, t##_step_z))
#define CONVERT_TO_TENSOR4D_STRUCT(t, depth) \
    DUALIMPL_TENSOR4D(t, dualimpl_batched_steps(t##_step_x, t##_step_y, t##_step_z, t##_step_w, depth))
#define CONVERT_TENSOR3D_TO_IMAGE_STRUCT(t) \
    DUALIMPL_IMAGE(t, dualimpl_steps(t##_step_x, t##_step_y, t##_step_z))

#define CONVERT_TO_VECTOR_STRUCT_NO_STEP(t) DUALIMPL_VECTOR(t, 0)
#define CONVERT_TO_IMAGE_STRUCT_NO_STEP(t) DUALIMPL_IMAGE(t, 0)
#define CONVERT_TO_TENSOR3D_STRUCT_NO_STEP(t) DUALIMPL_TENSOR3D(t, 0)
// This divides by `depth` as the library's does, so a kernel that would fault there faults here.
#define CONVERT_TO_TENSOR4D_STRUCT_NO_STEP(t, depth) \
    DUALIMPL_TENSOR4D(t, dualimpl_batched_steps(0, 0, 0, 0, depth))
#define CONVERT_TENSOR3D_TO_IMAGE_STRUCT_NO_STEP(t) DUALIMPL_IMAGE(t, dualimpl_steps(0, 0, t##_step_z))

static inline __global uchar *vector_offset(const Vector *vector, int x)
{
    return vector->ptr + x * vector->stride_x;
}

static inline __global uchar *offset(const Image *image, int x, int y)
{
    return image->ptr + x * image->stride_x + y * image->stride_y;
}

static inline __global uchar *tensor3D_offset(const Tensor3D *tensor, int x, int y, int z)
{
    return tensor->ptr + x * tensor->stride_x + y * tensor->stride_y + z * tensor->stride_z;
}

static inline __global uchar *tensor4D_offset(const Tensor4D *tensor, int x, int y, int z, int w)
{
    return tensor->ptr + x * tensor->stride_x + y * tensor->stride_y + z * tensor->stride_z +
           w * tensor->stride_w;
}

#endif

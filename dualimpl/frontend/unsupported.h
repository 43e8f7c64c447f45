// The types and constants of pipes and device-side enqueue. The simulator runs no kernel that uses them, but
// does run the other kernels of its file.
#pragma clang system_header

#if __OPENCL_C_VERSION__ == 200
#define __opencl_c_pipes 1
#define __opencl_c_device_enqueue 1
#endif

#ifdef __opencl_c_pipes
#define CLK_NULL_RESERVE_ID __builtin_astype((void *)~0UL, reserve_id_t)
#endif

#ifdef __opencl_c_device_enqueue
typedef struct {
    uint dimensions;
    size_t offset[3], global_size[3], local_size[3];
} ndrange_t;
typedef int kernel_enqueue_flags_t, clk_profiling_info;
#define CLK_NULL_QUEUE 0
#define CLK_NULL_EVENT __builtin_astype(~0UL, clk_event_t)
#define CLK_ENQUEUE_FLAGS_NO_WAIT 0
#define CLK_ENQUEUE_FLAGS_WAIT_KERNEL 1
#define CLK_ENQUEUE_FLAGS_WAIT_WORK_GROUP 2
#define CLK_PROFILING_COMMAND_EXEC_TIME 1
#define CL_COMPLETE 0
#define CL_RUNNING 1
#define CL_SUBMITTED 2
#define CL_QUEUED 3
#define CLK_SUCCESS 0
#define CLK_OUT_OF_RESOURCES (-5)
#define CLK_INVALID_ARG_SIZE (-51)
#define CLK_INVALID_EVENT_WAIT_LIST (-57)
#define CLK_EVENT_ALLOCATION_FAILURE (-100)
#define CLK_ENQUEUE_FAILURE (-101)
#define CLK_INVALID_QUEUE (-102)
#define CLK_INVALID_NDRANGE (-160)
#define CLK_DEVICE_QUEUE_FULL (-161)
#endif

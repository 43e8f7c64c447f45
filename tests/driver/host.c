// A host for the tests. Its argument names what it does once it has made a kernel.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *source =
    "kernel void fill(global int *p, int shift) {\n"
    "    p[get_global_id(0) + shift] = get_global_id(0);\n"
    "}\n";
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_program program;

static void open_context(void) {
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    assert(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
}

static void launch(int shift, cl_event *gate) {
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "fill", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 16, NULL, NULL);
    size_t count = 4;
    int result[4];
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clSetKernelArg(kernel, 1, sizeof shift, &shift);
    assert(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, gate != NULL, gate, NULL));  // LAUNCH
    assert(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 16, result, 0, NULL, NULL));
    assert(shift || result[3] == 3);
    clReleaseMemObject(buffer), clReleaseKernel(kernel), clReleaseCommandQueue(queue);
}

static void *launch_often(void *gate) {
    for (int turn = 0; turn < 25; turn++) launch(0, gate);
    return NULL;
}

static void threads(void) {
    cl_event gate = clCreateUserEvent(context, NULL);
    pthread_t others[4];
    for (int n = 0; n < 4; n++) pthread_create(&others[n], NULL, launch_often, &gate);
    launch(0, NULL);
    clSetUserEventStatus(gate, CL_COMPLETE);
    for (int n = 0; n < 4; n++) pthread_join(others[n], NULL);
    clReleaseEvent(gate);
}

static void forks(void) {
    int status;
    if (!fork()) {
        open_context();
        launch(0, NULL);
        _exit(0);
    }
    wait(&status);
    assert(!status);
    launch(0, NULL);
}

static void bad_calls(void) {
    cl_int error;
    char byte;
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, 0, 16, NULL, NULL);
    assert(clEnqueueReadBuffer(queue, buffer, CL_TRUE, -1, 2, &byte, 0, NULL, NULL) == CL_INVALID_VALUE);
    assert(clEnqueueReadBuffer(queue, (cl_mem)queue, CL_TRUE, 0, 1, &byte, 0, NULL, NULL) == CL_INVALID_MEM_OBJECT);
    assert(!clCreateBuffer(context, 0, -1, NULL, &error) && error == CL_INVALID_BUFFER_SIZE);
    assert(clRetainKernel((cl_kernel)8) == CL_INVALID_KERNEL);
    assert(!clReleaseMemObject(buffer) && clReleaseMemObject(buffer) == CL_INVALID_MEM_OBJECT);
    launch(0, NULL);
}

int main(int count, char **words) {
    const char *task = words[count - 1];
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    open_context();
    printf("before\n");
    if (!strcmp(task, "threads")) threads();
    if (!strcmp(task, "fork")) forks();
    if (!strcmp(task, "bad-calls")) bad_calls();
    if (!strcmp(task, "faults") || !strcmp(task, "crash"))
        for (int turn = 0; turn < 3; turn++) launch(1, NULL);
    if (!strcmp(task, "crash")) raise(SIGSEGV);
    if (!strcmp(task, "wait")) {
        launch(0, NULL);
        fflush(stdout);
        getchar();
        launch(0, NULL);
    }
    printf("after\n");
    clReleaseProgram(program), clReleaseContext(context);
}

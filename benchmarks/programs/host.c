// Whole OpenCL programs for speed.py. Each checks its own result, and some print a time or a rate.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(3)))

static const char *source =
    "kernel void increment(global int *p) { p[get_global_id(0)] += 1; }\n"
    "kernel void diffuse(global const float *in, global float *out, int n) {\n"
    "    int x = get_global_id(0), y = get_global_id(1);\n"
    "    out[y * n + x] = (in[y * n + (x + 1) % n] + in[y * n + (x + n - 1) % n]\n"
    "                    + in[(y + 1) % n * n + x] + in[(y + n - 1) % n * n + x]) / 4;\n"
    "}\n"
    "kernel void multiply(global const float *a, global const float *b, global float *c, int n) {\n"
    "    local float left[16][16], right[16][16];\n"
    "    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);\n"
    "    float sum = 0;\n"
    "    for (int k = 0; k < n; k += 16) {\n"
    "        left[y][x] = a[row * n + k + x], right[y][x] = b[(k + y) * n + column];\n"
    "        barrier(CLK_LOCAL_MEM_FENCE);\n"
    "        for (int i = 0; i < 16; i++) sum += left[y][i] * right[i][x];\n"
    "        barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    }\n"
    "    c[row * n + column] = sum;\n"
    "}\n";

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static cl_kernel built(const char *name) {
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return clCreateKernel(program, name, NULL);
}

static cl_mem buffer_of(void *content, size_t size) {
    return clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, size, content, NULL);
}

// Returns the microseconds for one turn.
static double increments(int turns, int with_launch) {
    int values[64] = {0};
    size_t count = 64;
    cl_kernel kernel = built("increment");
    cl_mem buffer = buffer_of(values, sizeof values);
    double started = 0;
    for (int turn = 0; turn <= turns; turn++) {
        if (turn == 1) started = now();
        if (!turn || !with_launch) CHECK(!clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        if (turn && !with_launch) continue;
        CHECK(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL));
        CHECK(!clFinish(queue));
    }
    double seconds = now() - started;
    CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
    CHECK(values[63] == 1 + turns * with_launch);
    return turns ? seconds / turns * 1e6 : 0;
}

// Returns the rate of writes and reads, in percent of memcpy's.
static double transfers(void) {
    size_t size = 64 << 20;
    char *here = malloc(size), *there = malloc(size);
    memset(here, 1, size), memset(there, 2, size);
    cl_mem buffer = buffer_of(there, size);
    double best_copy = INFINITY, best_transfer = INFINITY;
    for (int turn = 0; turn < 8; turn++) {
        double started = now();
        memcpy(there, here, size), memcpy(here, there, size);
        double between = now();
        CHECK(!clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, here, 0, NULL, NULL));
        CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, there, 0, NULL, NULL));
        best_transfer = fmin(best_transfer, now() - between), best_copy = fmin(best_copy, between - started);
    }
    CHECK(there[size - 1] == 1);
    return 100 * best_copy / best_transfer;
}

static float *matrix(int n) {
    float *values = malloc(n * n * sizeof *values);
    for (int i = 0; i < n * n; i++) values[i] = i % 7;
    return values;
}

static void diffusion(int n, int steps) {
    size_t size = n * n * sizeof(float), grid[] = {n, n};
    float *values = matrix(n);
    double before = 0, after = 0;
    cl_kernel kernel = built("diffuse");
    cl_mem buffers[] = {buffer_of(values, size), buffer_of(values, size)};
    for (int i = 0; i < n * n; i++) before += values[i];
    for (int step = 0; step < steps; step++) {
        clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffers[step % 2]);
        clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[1 - step % 2]);
        clSetKernelArg(kernel, 2, sizeof n, &n);
        CHECK(!clEnqueueNDRangeKernel(queue, kernel, 2, NULL, grid, NULL, 0, NULL, NULL));
    }
    CHECK(!clEnqueueReadBuffer(queue, buffers[steps % 2], CL_TRUE, 0, size, values, 0, NULL, NULL));
    for (int i = 0; i < n * n; i++) after += values[i];
    CHECK(fabs(after - before) < 1e-5 * before && values[0] != 0);
}

static void product(int n) {
    size_t size = n * n * sizeof(float), grid[] = {n, n}, group[] = {16, 16};
    float *values = matrix(n), corner = 0;
    cl_kernel kernel = built("multiply");
    cl_mem input = buffer_of(values, size), output = clCreateBuffer(context, CL_MEM_WRITE_ONLY, size, NULL, NULL);
    for (int k = 0; k < n; k++) corner += values[(n - 1) * n + k] * values[k * n + n - 1];
    clSetKernelArg(kernel, 0, sizeof input, &input);
    clSetKernelArg(kernel, 1, sizeof input, &input);
    clSetKernelArg(kernel, 2, sizeof output, &output);
    clSetKernelArg(kernel, 3, sizeof n, &n);
    CHECK(!clEnqueueNDRangeKernel(queue, kernel, 2, NULL, grid, group, 0, NULL, NULL));
    CHECK(!clEnqueueReadBuffer(queue, output, CL_TRUE, 0, size, values, 0, NULL, NULL));
    CHECK(values[n * n - 1] == corner);
}

int main(int count, char **words) {
    const char *task = words[count - 1];
    cl_platform_id platform;
    CHECK(!clGetPlatformIDs(1, &platform, NULL));
    CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    if (!strcmp(task, "first")) increments(0, 1);
    if (!strcmp(task, "call")) printf("%f\n", increments(20000, 0));
    if (!strcmp(task, "launch")) printf("%f\n", increments(3000, 1));
    if (!strcmp(task, "transfer")) printf("%f\n", transfers());
    if (!strcmp(task, "diffusion")) diffusion(256, 20);
    if (!strcmp(task, "product")) product(256);
}

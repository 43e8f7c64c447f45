// Averages each sample with its right neighbour. The last work-item reads past the end of the buffer.
//
//     cc -g examples/smooth.c -lOpenCL -o smooth && dualimpl run ./smooth

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>

static const char *source =
    "kernel void smooth(global const float *in, global float *out) {\n"
    "    int i = get_global_id(0);\n"
    "    out[i] = (in[i] + in[i + 1]) / 2;\n"
    "}\n";

int main(void) {
    float samples[8] = {1, 3, 5, 7, 9, 11, 13, 15};
    size_t count = 8;

    cl_context context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_DEFAULT, NULL, NULL, NULL);
    cl_device_id device;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "smooth", NULL);

    cl_mem in = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof samples, samples, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof samples, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof samples, samples, 0, NULL, NULL);
    for (size_t i = 0; i < count; i++) printf("%g\n", samples[i]);

    clReleaseMemObject(in);
    clReleaseMemObject(out);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

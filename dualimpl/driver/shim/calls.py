"""The functions that the shim exports. A call's number is its place in CALLS."""

from typing import NamedTuple

MESSAGE_BYTES, MAILBOX_BYTES = 7680, 8192
HOST_TURN, WORKER_TURN = 0, 1
RETURNED = 1 << 32  # in place of a call's number: the host has called the functions that it was asked to
POLL_NANOSECONDS, LONGEST_PAUSE = 80_000, 1023  # see `arrives_soon` in mailbox.c
LOST_STATUS = 70  # a host's exit status once its worker is gone

# The dispatch table of cl_khr_icd, as name/arguments/symbol version. A dash is a function of Windows alone.
_DISPATCH_TABLE = """
clGetPlatformIDs/3/1.0 clGetPlatformInfo/5/1.0 clGetDeviceIDs/5/1.0 clGetDeviceInfo/5/1.0
clCreateContext/6/1.0 clCreateContextFromType/5/1.0 clRetainContext/1/1.0 clReleaseContext/1/1.0
clGetContextInfo/5/1.0 clCreateCommandQueue/4/1.0 clRetainCommandQueue/1/1.0 clReleaseCommandQueue/1/1.0
clGetCommandQueueInfo/5/1.0 clSetCommandQueueProperty/4/1.0 clCreateBuffer/5/1.0 clCreateImage2D/8/1.0
clCreateImage3D/10/1.0 clRetainMemObject/1/1.0 clReleaseMemObject/1/1.0 clGetSupportedImageFormats/6/1.0
clGetMemObjectInfo/5/1.0 clGetImageInfo/5/1.0 clCreateSampler/5/1.0 clRetainSampler/1/1.0
clReleaseSampler/1/1.0 clGetSamplerInfo/5/1.0 clCreateProgramWithSource/5/1.0 clCreateProgramWithBinary/7/1.0
clRetainProgram/1/1.0 clReleaseProgram/1/1.0 clBuildProgram/6/1.0 clUnloadCompiler/0/1.0
clGetProgramInfo/5/1.0 clGetProgramBuildInfo/6/1.0 clCreateKernel/3/1.0 clCreateKernelsInProgram/4/1.0
clRetainKernel/1/1.0 clReleaseKernel/1/1.0 clSetKernelArg/4/1.0 clGetKernelInfo/5/1.0
clGetKernelWorkGroupInfo/6/1.0 clWaitForEvents/2/1.0 clGetEventInfo/5/1.0 clRetainEvent/1/1.0
clReleaseEvent/1/1.0 clGetEventProfilingInfo/5/1.0 clFlush/1/1.0 clFinish/1/1.0 clEnqueueReadBuffer/9/1.0
clEnqueueWriteBuffer/9/1.0 clEnqueueCopyBuffer/9/1.0 clEnqueueReadImage/11/1.0 clEnqueueWriteImage/11/1.0
clEnqueueCopyImage/9/1.0 clEnqueueCopyImageToBuffer/9/1.0 clEnqueueCopyBufferToImage/9/1.0
clEnqueueMapBuffer/10/1.0 clEnqueueMapImage/12/1.0 clEnqueueUnmapMemObject/6/1.0 clEnqueueNDRangeKernel/9/1.0
clEnqueueTask/5/1.0 clEnqueueNativeKernel/10/1.0 clEnqueueMarker/2/1.0 clEnqueueWaitForEvents/3/1.0
clEnqueueBarrier/1/1.0 clGetExtensionFunctionAddress/1/1.0 clCreateFromGLBuffer/4/1.0
clCreateFromGLTexture2D/6/1.0 clCreateFromGLTexture3D/6/1.0 clCreateFromGLRenderbuffer/4/1.0
clGetGLObjectInfo/3/1.0 clGetGLTextureInfo/5/1.0 clEnqueueAcquireGLObjects/6/1.0
clEnqueueReleaseGLObjects/6/1.0 clGetGLContextInfoKHR/5/1.0 - - - - - - clSetEventCallback/4/1.1
clCreateSubBuffer/5/1.1 clSetMemObjectDestructorCallback/3/1.1 clCreateUserEvent/2/1.1
clSetUserEventStatus/2/1.1 clEnqueueReadBufferRect/14/1.1 clEnqueueWriteBufferRect/14/1.1
clEnqueueCopyBufferRect/13/1.1 clCreateSubDevicesEXT/5/1.1 clRetainDeviceEXT/1/1.1 clReleaseDeviceEXT/1/1.1
clCreateEventFromGLsyncKHR/3/1.1 clCreateSubDevices/5/1.2 clRetainDevice/1/1.2 clReleaseDevice/1/1.2
clCreateImage/6/1.2 clCreateProgramWithBuiltInKernels/5/1.2 clCompileProgram/9/1.2 clLinkProgram/9/1.2
clUnloadPlatformCompiler/1/1.2 clGetKernelArgInfo/6/1.2 clEnqueueFillBuffer/9/1.2 clEnqueueFillImage/8/1.2
clEnqueueMigrateMemObjects/7/1.2 clEnqueueMarkerWithWaitList/4/1.2 clEnqueueBarrierWithWaitList/4/1.2
clGetExtensionFunctionAddressForPlatform/2/1.2 clCreateFromGLTexture/6/1.2 - - - - - - - - - -
clCreateFromEGLImageKHR/6/1.0 clEnqueueAcquireEGLObjectsKHR/6/1.0 clEnqueueReleaseEGLObjectsKHR/6/1.0
clCreateEventFromEGLSyncKHR/4/1.0 clCreateCommandQueueWithProperties/4/2.0 clCreatePipe/6/2.0
clGetPipeInfo/5/2.0 clSVMAlloc/4/2.0 clSVMFree/2/2.0 clEnqueueSVMFree/8/2.0 clEnqueueSVMMemcpy/8/2.0
clEnqueueSVMMemFill/8/2.0 clEnqueueSVMMap/8/2.0 clEnqueueSVMUnmap/5/2.0 clCreateSamplerWithProperties/3/2.0
clSetKernelArgSVMPointer/3/2.0 clSetKernelExecInfo/4/2.0 clGetKernelSubGroupInfoKHR/8/2.0 clCloneKernel/2/2.1
clCreateProgramWithIL/4/2.1 clEnqueueSVMMigrateMem/8/2.1 clGetDeviceAndHostTimer/3/2.1 clGetHostTimer/2/2.1
clGetKernelSubGroupInfo/8/2.1 clSetDefaultDeviceCommandQueue/3/2.1 clSetProgramReleaseCallback/3/2.2
clSetProgramSpecializationConstant/4/2.2 clCreateBufferWithProperties/6/3.0 clCreateImageWithProperties/7/3.0
clSetContextDestructorCallback/3/3.0
"""
_OTHERS = "clIcdGetPlatformIDsKHR/3/1.0 dualimplExiting/0/1.0 dualimplRaiseFaults/1/1.0"


class ShimCall(NamedTuple):
    name: str
    arguments: int
    version: str


def _call(entry: str) -> ShimCall | None:
    if entry == "-":
        return None
    name, arguments, version = entry.split("/")
    return ShimCall(name, int(arguments), version)


CALLS = [_call(entry) for entry in f"{_DISPATCH_TABLE} {_OTHERS}".split()]

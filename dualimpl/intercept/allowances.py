"""What is let pass in a program that declares no outputs and runs kernels that its author cannot mend."""

from dataclasses import replace

from dualimpl.findings import Finding
from dualimpl.launch import Launch, Pointer


def for_pyopencls_scan(launch: Launch) -> tuple[Launch, tuple[str, ...]]:
    """The launch to replay, and the kinds of finding to ignore in it.

    pyopencl's scan hands a global value across a barrier that fences only local memory. With a full barrier
    there, any other race is still found. Its segmented form also reads flags past the end of the data, and
    stores a position that the next stage has no use for.
    """
    source = str(launch.program.source)
    if "psc_partial_scan_buffer" not in source:
        return launch, ()
    fenced = source.replace(
        "barrier(CLK_LOCAL_MEM_FENCE)", "barrier(CLK_LOCAL_MEM_FENCE|CLK_GLOBAL_MEM_FENCE)"
    )
    ignored = ("uninitialized_read",) if "psc_l_segment_start_flags" in source else ()
    return replace(launch, program=replace(launch.program, source=fenced)), ignored


def may_be_a_spare_member(launch: Launch, finding: Finding) -> bool:
    """Programs pad their structs with members that nobody sets or reads."""
    pointers = [arg for arg in launch.args if isinstance(arg, Pointer) and arg.role != "input"]
    return finding.kind == "uninitialized_read" and any(pointer.view.dtype.names for pointer in pointers)

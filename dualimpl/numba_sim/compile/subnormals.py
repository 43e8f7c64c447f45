"""Runs a kernel with the processor set to take subnormal numbers for zero, as some devices do."""

import platform

# For each architecture: how to save the control register, set its bits for flushing, and restore it.
_X86 = (
    """%saved = alloca i32
    %changed = alloca i32
    call void @llvm.x86.sse.stmxcsr(ptr %saved)
    %old = load i32, ptr %saved
    %new = or i32 %old, u0x8040
    store i32 %new, ptr %changed
    call void @llvm.x86.sse.ldmxcsr(ptr %changed)""",
    "call void @llvm.x86.sse.ldmxcsr(ptr %saved)",
)
_ARM = (
    """%old = call i64 @llvm.aarch64.get.fpcr()
    %new = or i64 %old, u0x1000000
    call void @llvm.aarch64.set.fpcr(i64 %new)""",
    "call void @llvm.aarch64.set.fpcr(i64 %old)",
)
_SWITCHES = {"x86_64": _X86, "amd64": _X86, "aarch64": _ARM, "arm64": _ARM}


def flushing(module: str) -> str:
    """The module with a new `run` around its own, which is not inlined so that no arithmetic leaves it."""
    enter, leave = _SWITCHES.get(platform.machine().lower(), ("", ""))
    before, _, rest = module.partition("define i64 @run(")
    header, _, body = rest.partition("{")
    attributes = 'noinline "denormal-fp-math"="preserve-sign,preserve-sign"'  # for what LLVM itself computes
    return f"""{before}define internal i64 @run.flushing({header} {attributes} {{{body}
define i64 @run(ptr %state) nounwind {{
    {enter}
    %result = call i64 @run.flushing(ptr %state)
    {leave}
    ret i64 %result
}}"""

"""Turns clang's IR for one kernel into machine code that checks itself.

    prepare    brings each function to one simple form, and lets the checks mark instructions
    inline     flattens the kernel, its helpers and its builtins into one list of instructions
    variables  leaves to LLVM the private variables that provably cannot go wrong
    pointers   finds the regions that each pointer may point into
    analysis   gives the kernel its regions, and numbers the instructions that are checked
    emit       writes the module
    jit        compiles and loads it, beside the numba functions that it calls

LLVM sees none of this before the checks are in, so it cannot fold a fault away. This package knows no check:
`hooks` says where one can step in.
"""

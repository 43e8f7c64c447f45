"""Turns clang's IR for one kernel into IR that checks itself.

    prepare    brings each function to one simple form, and marks arithmetic and subscripts
    inline     flattens the kernel, its helpers and its builtins into one list of instructions
    variables  leaves to LLVM the private variables that provably cannot go wrong
    pointers   finds the regions that each pointer may point into
    analysis   gives each remaining access, loop and barrier a numbered site
    emit       writes the module, with `fast_path` before each access if it is to be optimised

LLVM sees none of this before the checks are in, so it cannot fold a fault away.
"""

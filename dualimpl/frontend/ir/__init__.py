"""Reading LLVM IR text, which llvmlite cannot edit: its syntax, its types and its debug information."""

"""What both executors need to know of a source, learnt from clang.

options, clang, prelude.h   how clang is run
compilation                 a Program as LLVM IR, remembered until one of its files changes
signatures, ir              the kernels that it declares, and their instructions
"""

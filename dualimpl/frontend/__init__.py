"""What both executors need to know of a source, learnt from clang.

options, includes           a Program's build options, and the files behind it
clang, invocation, *.h      how clang is run, and what it reads before every source
compilation                 a Program as LLVM IR, remembered until one of its files changes
signatures, ir              the kernels that it declares, and their instructions
rules                       what OpenCL and a device ask of a launch
"""

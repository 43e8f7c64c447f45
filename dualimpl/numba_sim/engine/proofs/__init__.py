"""Shows, before a long launch runs, which of its checks cannot fail, so that its code can leave them out.

A proof holds for one launch, with its sizes and all its arguments but the floats. What is not proved is
checked as ever, so proofs change the speed of a run and never its findings.

scalars      the kernel's integer vectors, lane by lane
arguments    the values that a launch's arguments give
forms        integers as sums of multiples of bounded unknowns
ranges       the form of each value, which bounds addresses and arithmetic
ownership    buffers in which each work-item keeps to bytes of its own
repetition   what every group does alike, so that checking one group checks them all
launches     all of that for one launch
"""

"""The launch that a command line describes: a kernel's file and arguments, or a saved launch."""

from argparse import Namespace
from dataclasses import replace

from dualimpl import saved
from dualimpl.binding import program_of
from dualimpl.cli.sim_arguments import KernelArguments
from dualimpl.cli.values import limits_of
from dualimpl.conformance import Bench, Report
from dualimpl.conformance.kernels import check_saved
from dualimpl.frontend.signatures import kernel_names
from dualimpl.kernel import Kernel
from dualimpl.launch import Limits
from dualimpl.profiles import profile_for

_FIXED_WHEN_SAVED = {
    "arguments": "arguments",
    "kernel": "--kernel",
    "global_size": "--global",
    "local_size": "--local",
    "offset": "--offset",
    "build": "build options",
    **{name: f"--{name}" for name in ("expect", "step", "padding", "normalized", "imitate", "rtol", "atol")},
    "sub_group_size": "--sub-group-size",
}


def checked_launch(options: Namespace, *, device: bool = False) -> Report:
    """The report's `job` has the launch and the memory that it starts from."""
    limits = limits_of(options.limit)
    folder = options.file.parent if options.file.name == "launch.json" else options.file
    if folder.is_dir():
        for name, spelling in _FIXED_WHEN_SAVED.items():
            if getattr(options, name) not in (None, []):
                raise ValueError(f"a saved launch is replayed as it was, so it takes no {spelling}")
        return check_saved(saved.load(folder), limits, options.ignore, Bench.find(device))
    kernel = _kernel(options, limits)
    if options.global_size is None:
        raise ValueError("give the global size, as in --global 64,64")
    return kernel.check(
        options.global_size,
        options.local_size,
        *KernelArguments(kernel.signature, options).values(),
        global_offset=options.offset,
        ignore=options.ignore,
        device=device,
    )


def _kernel(options: Namespace, limits: Limits) -> Kernel:
    imitate, size = options.imitate, options.sub_group_size
    program = replace(program_of(options.file, options.build), profile=profile_for(imitate, size))
    names = [options.kernel] if options.kernel else kernel_names(program, limits)
    if not names:
        raise ValueError(f"{options.file} has no kernel; is a -D option missing?")
    if len(names) > 1:
        raise ValueError(f"{options.file} has several kernels; pick one with --kernel: {', '.join(names)}")
    return Kernel(options.file, names[0], options.build, limits=limits, imitate=imitate, sub_group_size=size)

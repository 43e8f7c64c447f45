"""How long the simulator takes to settle races, and how that grows with the launch."""

import time

import numpy as np

import dualimpl as di

FENCE = "mem_fence(CLK_GLOBAL_MEM_FENCE);"
SIZES = 1 << 18, 1 << 20
GROUP = 256
KERNELS = {
    "float atomic add": """float old; do old = as_float(*data);
        while (atomic_cmpxchg(data, as_int(old), as_int(old + 1)) != as_int(old));""",
    "one lock": f"while (atomic_cmpxchg(sync, 0, 1)); {FENCE} *data += 1; {FENCE} atomic_xchg(sync, 0);",
    "one lock, without fences": "while (atomic_cmpxchg(sync, 0, 1)); *data += 1; atomic_xchg(sync, 0);",
    "one flag": f"""if (!id) {{ *data = 1; {FENCE} atomic_xchg(sync, 1); }}
        while (!atomic_or(sync, 0)); {FENCE} data[id + 1] = *data;""",
    "the last work-item sums": f"""data[id + 1] = 1; {FENCE}
        if (atomic_inc(sync) == n - 1) {{ {FENCE} for (int i = 0; i < n; i++) *data += data[i + 1]; }}""",
    "a race on every element": "data[id] = data[id + 1] + 1;",
}


def measure(kernel: di.Kernel, items: int) -> tuple[float, int]:
    """CPU seconds, and the number of findings."""
    arguments = np.zeros(1, np.int32), np.zeros(items + 1, np.int32)
    started = time.process_time()
    try:
        findings = kernel.simulate((items,), (GROUP,), *arguments).findings
    except di.KernelFault as fault:
        findings = fault.findings
    return time.process_time() - started, len(findings)


def main() -> None:
    print(f"| kernel | findings | {' | '.join(f'{items:,} work-items' for items in SIZES)} |")
    print("|---" * (2 + len(SIZES)) + "|")
    for name, body in KERNELS.items():
        source = f"""kernel void k(global int *sync, global int *data) {{
            int id = get_global_id(0), n = get_global_size(0);
            {body}
        }}"""
        kernel = di.Kernel(source, "k")
        results = [min(measure(kernel, items) for _ in range(3)) for items in SIZES]
        print(f"| {name} | {results[-1][1]} | {' | '.join(f'{seconds:.2g} s' for seconds, _ in results)} |")


if __name__ == "__main__":
    main()

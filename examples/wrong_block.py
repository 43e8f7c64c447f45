"""Debug a kernel whose bug stays in bounds: explain, trace, shrink, draw, and prove the fix."""

from pathlib import Path

import numpy as np

import dualimpl as di

SOURCE = Path(__file__).with_name("blocks.cl")
kernel = di.Kernel(SOURCE, "blocks")


def launch(block_h, block_w, height, width):
    """The kernel's sizes and arguments, with what its output should hold."""
    x = np.arange(block_h * block_w * height * width, dtype=np.int32).reshape(-1, 1, height, width)
    want = di.batch_to_space(x, (block_h, block_w), backend="reference")
    output = di.Out(np.empty_like(want), expect=want)
    return (width * block_w, height * block_h, 1), None, x, output, 1, 1, block_h, block_w


def case(block_h, block_w, height, width):
    return kernel.check(*launch(block_h, block_w, height, width))


print("1. A square block hides the bug.")
print(case(2, 2, 3, 4).headline())

print("\n2. A 2x3 block shows it.")
report = case(2, 3, 3, 4)
print(report)
report.save("blocks.html")

print("\n3. Follow the work-item that wrote the first wrong element.")
print(kernel.trace(*launch(2, 3, 3, 4), global_id=report.mismatches[0].global_id))

print("\n4. Shrink it.")
sizes = {"block_h": range(1, 4), "block_w": range(1, 4), "height": range(1, 4), "width": range(1, 4)}
print(di.fuzz(case, **sizes).snippet)

print("\n5. Mend the line, and try again.")
kernel = di.Kernel(SOURCE.read_text().replace("* block_h + x", "* block_w + x"), "blocks")
print(di.fuzz(case, examples=10, **sizes))

"""`dualimpl devices`"""

import json
from argparse import Namespace
from dataclasses import asdict

from rich import box
from rich.console import Console
from rich.table import Table

from dualimpl import cl
from dualimpl.cli.status import CLEAN
from dualimpl.conformance.threeway import Bench


def main(options: Namespace) -> int:
    candidates = cl.survey()
    if options.json:
        print(json.dumps([asdict(candidate) for candidate in candidates], indent=2))
        return CLEAN
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table("PYOPENCL_CTX", "device", "kind", "target", "state", box=box.SIMPLE_HEAD, show_edge=False)
    for found in candidates:
        driver = found.platform + " (bundled)" * found.bundled
        state = "used" if found.chosen else f"unusable: {found.problem}" if found.problem else "usable"
        style = "bold" if found.chosen else "dim" if found.problem else None
        table.add_row(found.selector, f"{found.name}\n{driver}", found.kind, found.target, state, style=style)
    if candidates:
        console.print(table)
    if not any(found.chosen for found in candidates):
        print(Bench.find().absence)
        print("The reference and sim back ends need no device.")
    return CLEAN

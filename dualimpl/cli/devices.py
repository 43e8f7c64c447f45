"""`dualimpl devices`"""

import json
from argparse import Namespace
from dataclasses import asdict

from dualimpl import cl
from dualimpl.cli.status import CLEAN
from dualimpl.conformance.threeway import Bench


def main(options: Namespace) -> int:
    candidates = cl.survey()
    if options.json:
        print(json.dumps([asdict(candidate) for candidate in candidates], indent=2))
        return CLEAN
    for found in candidates:
        state = "used" if found.chosen else f"unusable: {found.problem}" if found.problem else "usable"
        print(f"PYOPENCL_CTX={found.selector}  {found.name}")
        print(f"  {found.kind}, target {found.target}, {found.platform}{' (bundled)' * found.bundled}")
        print(f"  {state}")
    if not any(found.chosen for found in candidates):
        print(Bench.find().absence)
        print("The reference and sim back ends need no device.")
    return CLEAN

"""What a work-item keeps while it waits at a barrier.

A kernel with barriers runs in phases: one loop takes each work-item from the barrier where it waits to the
next. So no value may stay in a register across a barrier. Each goes through a variable, and each work-item
has a frame for the variables that are still needed.
"""

from dataclasses import dataclass, field

from dualimpl.frontend.ir.instruction import Instruction, load, store
from dualimpl.frontend.ir.syntax import integer
from dualimpl.numba_sim.instrument.variables import BARRIER, Variables
from dualimpl.tensor import round_up


def without_long_lived_values(body: list[Instruction]) -> list[Instruction]:
    """Pass through variables all values that outlive their straight run of code, except fixed addresses."""
    run, defined_in, types = 0, dict[str, int](), dict[str, str]()
    addresses: set[str] = set()
    reloaded: list[Instruction] = []
    for one in body:
        for place, value in enumerate(one.operands):
            if defined_in.get(value, run) != run:
                types[value], one.operands[place] = one.types[place], f"{value}.again{len(reloaded)}"
                reloaded.append(load(one.operands[place], types[value], f"{value}.kept"))
        reloaded.append(one)
        run += one.op == "label" or one.detail == BARRIER
        derives = one.op in ("getelementptr", "addrspacecast") and one.operands[0] in addresses
        if one.op == "alloca" or (derives and all(integer(index) is not None for index in one.operands[1:])):
            addresses.add(one.result)
        elif one.result and one.op != "label":
            defined_in[one.result] = run
    result = [Instruction("alloca", f"{value}.kept", type_, aligns=(16,)) for value, type_ in types.items()]
    for one in reloaded:
        result.append(one)
        if one.result in types:
            result.append(store(f"{one.result}.kept", types[one.result], one.result))
    return result


@dataclass
class Frame:
    """`restored` and `saved` list variables for each barrier, by the id of its instruction."""

    size: int = 0
    offsets: dict[str, int] = field(default_factory=dict)
    restored: dict[int, list[str]] = field(default_factory=dict)
    saved: dict[int, list[str]] = field(default_factory=dict)


def plan_frame(variables: Variables, plain: list[str]) -> Frame:
    """Restore what is live after a barrier, and save of that what may have changed since the last one."""
    bits = {root: 1 << place for place, root in enumerate(plain)}
    live, changed, frame = _live(variables, bits), _changed(variables, bits), Frame()
    for barrier, needed in live.items():
        frame.restored[barrier] = [root for root in plain if needed & bits[root]]
        frame.saved[barrier] = [root for root in frame.restored[barrier] if changed[barrier] & bits[root]]
    for root in sorted({root for roots in frame.restored.values() for root in roots}):
        frame.offsets[root] = round_up(frame.size, min(variables.sizes[root], 8) or 1)
        frame.size = frame.offsets[root] + variables.sizes[root]
    frame.size = round_up(frame.size, 8)
    return frame


def _live(variables: Variables, bits: dict[str, int]) -> dict[int, int]:
    entering: dict[str, int] = {}
    at_barriers = {}
    while True:
        live, before = 0, dict(entering)
        for one, effect in reversed(variables.effects):
            if effect:
                action, root, touched = effect
                if action == "read":
                    live |= bits.get(root, 0)
                elif action == "forget" or touched.bit_count() == variables.sizes[root]:
                    live &= ~bits.get(root, 0)
            elif one.op == "label":
                entering[one.result], live = live, 0
            elif one.detail == BARRIER:
                at_barriers[id(one)] = live
            else:
                for target in one.targets:
                    live |= entering.get(target, 0)
        if entering == before:
            return at_barriers


def _changed(variables: Variables, bits: dict[str, int]) -> dict[int, int]:
    entering: dict[str, int] = {}
    at_barriers = {}
    while True:
        changed, before = 0, dict(entering)
        for one, effect in variables.effects:
            if effect:
                changed |= 0 if effect[0] == "read" else bits.get(effect[1], 0)
            elif one.op == "label":
                changed = entering.get(one.result, 0)
            elif one.detail == BARRIER:
                at_barriers[id(one)], changed = changed, 0
            else:
                for target in one.targets:
                    entering[target] = entering.get(target, 0) | changed
        if entering == before:
            return at_barriers

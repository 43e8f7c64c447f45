"""What a work-item keeps while it waits at a stop.

Other work-items run meanwhile, so no value may stay in a register across a stop. Each goes through a
variable, and each work-item has a frame for the variables that are still needed.
"""

from collections.abc import Iterable

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.numba_sim.compile import dataflow
from dualimpl.numba_sim.compile.barriers import Kept, NonUniformCall, Stop
from dualimpl.numba_sim.compile.variables import Effect, Variables, constant_indices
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
                reloaded.append(ir.load(one.operands[place], types[value], f"{value}.kept"))
        reloaded.append(one)
        if isinstance(one, ir.Label | Stop):
            run += 1
        elif isinstance(one, ir.Alloca) or (
            one.operands and one.operands[0] in addresses and constant_indices(one) is not None
        ):
            addresses.add(one.result)
        elif one.result:
            defined_in[one.result] = run
    result: list[Instruction] = [ir.alloca(f"{value}.kept", type_) for value, type_ in types.items()]
    for one in reloaded:
        result.append(one)
        if one.result in types:
            result.append(ir.store(f"{one.result}.kept", types[one.result], one.result))
    return result


def plan_frame(variables: Variables, plain: list[str]) -> int:
    """Have each stop restore what is live after it, and save of that what may have changed since the last.

    Return the size of a frame.
    """
    bits = {root: 1 << place for place, root in enumerate(plain)}

    def live_before(live: int, _: Instruction, effect: Effect | None) -> int:
        if not effect or effect.root not in bits:
            return live
        if effect.action == "read":
            return live | bits[effect.root]
        replaces_all = effect.action == "forget" or effect.bytes.bit_count() == variables.sizes[effect.root]
        return live & ~bits[effect.root] if replaces_all else live

    def changed_after(changed: int, one: Instruction, effect: Effect | None) -> int:
        if isinstance(one, Stop):
            return 0
        return changed | bits.get(effect.root, 0) if effect and effect.action != "read" else changed

    live = _at_stops(dataflow.solve(variables.effects, live_before, backward=True))
    changed = _at_stops(dataflow.solve(variables.effects, changed_after))
    progress = (len(stop.positions) for stop in live if isinstance(stop, NonUniformCall))
    kept, size = {}, 8 * max(progress, default=0)
    for root in sorted(plain):
        if any(needed & bits[root] for needed in live.values()):
            nbytes = variables.sizes[root]
            kept[root] = Kept(root, round_up(size, min(nbytes, 8) or 1), nbytes)
            size = kept[root].offset + nbytes
    for stop, needed in live.items():
        stop.restored = [one for root, one in kept.items() if needed & bits[root]]
        stop.saved = [one for one in stop.restored if changed[stop] & bits[one.name]]
    return round_up(size, 8)


def _at_stops(solution: Iterable[tuple[int, Instruction, Effect | None]]) -> dict[Stop, int]:
    return {one: facts for facts, one, _ in solution if isinstance(one, Stop)}

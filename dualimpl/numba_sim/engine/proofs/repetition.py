"""Finds what every work-group of a launch does alike.

A value varies if it may differ between groups for the same local id: it comes from a group's id, from memory
or from a float argument, or is assigned under a branch that varies. A check whose operands do not vary, and
that no such branch leads to, has the same outcomes in every group as in the first.
"""

from collections import defaultdict
from collections.abc import Mapping

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.compile.flow import Block, post_dominators
from dualimpl.numba_sim.compile.layout import is_assumed
from dualimpl.numba_sim.compile.simulated import BuiltinResult, Checked, Emitted, RegionField, Translate
from dualimpl.numba_sim.compile.work_items import Field, Query
from dualimpl.numba_sim.engine.proofs.ranges import Structure

_Node = str | Block
"""A value, a plain variable (its name after a `*`), or whether and how often a block is reached."""

# These depend on their operands alone, even if a check has taken them over.
_COMPUTED = (ir.Binary, ir.Cast, ir.Call, BuiltinResult, Field, RegionField)


class Repetition:
    def __init__(self, structure: Structure) -> None:
        self._structure, self._post_dominators = structure, post_dominators(structure.blocks)
        self._flows: dict[_Node, list[_Node]] = defaultdict(list)
        self._decides: dict[_Node, list[Block]] = defaultdict(list)
        self._from_memory: list[_Node] = []
        self._other_sources: list[_Node] = []
        for parameter in structure.analysis.kernel.parameters:
            if not is_assumed(parameter):
                self._other_sources.append(parameter.name)
        for block in structure.blocks:
            for one in block.body:
                self._add(one, block)
            if len(block.successors) > 1:
                self._decides[block.body[-1].operands[0]].append(block)

    def _add(self, one: ir.Instruction, block: Block) -> None:
        plain = self._structure.analysis.plain
        if one.result in plain or isinstance(one, ir.Alloca):
            return
        origins: list[_Node] = [f"*{plain[value][0]}" if value in plain else value for value in one.operands]
        if isinstance(one, (ir.Store, ir.BlockOperation)) and one.operands[0] in plain:
            target = origins.pop(0)
        elif one.result:
            target = one.result
        else:
            return
        for origin in *origins, block:
            self._flows[origin].append(target)
        if isinstance(one, Query):
            if one.name in ("group_id", "global_id"):
                self._other_sources.append(target)
        elif isinstance(one, Emitted) and not isinstance(one, _COMPUTED):  # a Translate, above all
            self._from_memory.append(target)

    def alike(self, successors: Mapping[Block, list[Block]]) -> set[Checked]:
        """The checked instructions that do the same in every group, given the branches that can be taken."""
        return self._untouched_by([*self._from_memory, *self._other_sources], successors)

    def alike_on_any_data(self) -> set[Checked]:
        """Those that do the same whatever memory holds."""
        everywhere = {block: block.successors for block in self._structure.blocks}
        return self._untouched_by(self._from_memory, everywhere)

    def _untouched_by(self, sources: list[_Node], successors: Mapping[Block, list[Block]]) -> set[Checked]:
        varying, pending = set(sources), list(sources)
        while pending:
            node = pending.pop()
            reached = list(self._flows.get(node, ()))
            for block in self._decides.get(node, ()):
                if len(successors.get(block, ())) > 1:
                    reached += self._controlled_by(block, successors)
            new = set(reached) - varying
            varying |= new
            pending += new
        return {
            one
            for block in successors
            if block not in varying
            for one in block.body
            if isinstance(one, Checked)
            and varying.isdisjoint(
                one.operands[:1] if isinstance(one, Translate) and one.nbytes else one.operands
            )
        }

    def _controlled_by(self, branch: Block, successors: Mapping[Block, list[Block]]) -> set[Block]:
        """The blocks between a branch and the place where its paths are sure to meet again."""
        meeting = self._post_dominators[branch.number] & ~(1 << branch.number)
        found, pending = set[Block](), list(successors[branch])
        while pending:
            block = pending.pop()
            if block not in found and not meeting >> block.number & 1:
                found.add(block)
                pending += successors.get(block, ())
        return found

"""What the source has around each hooked operand: its parts, the values in scope, and the loops."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from dualimpl.findings import Position
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.module import Function, unescape
from dualimpl.frontend.ir.syntax import vector
from dualimpl.frontend.signatures import DeclaredKernel
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.lanes import LanePointer
from dualimpl.numba_sim.observe.mutation.edits import NONE
from dualimpl.numba_sim.observe.mutation.hooks import Entry, Hook, Operand
from dualimpl.numba_sim.observe.mutation.spelling import UNKNOWN, Speller, literal, number_text


@dataclass(eq=False)
class Term:
    """A value that a mutant can use: the one in a slot, or else a constant."""

    text: str
    slot: int = NONE
    type: str = "i32"
    constant: float = 0
    is_index: bool = False  # it goes into an address

    @cached_property
    def lanes(self) -> int:
        return vector(self.type)[0] or 1

    @cached_property
    def is_float(self) -> bool:
        return vector(self.type)[1][0] != "i"

    def fits(self, other: "Term") -> bool:
        """Whether it can fill the other's lanes."""
        return self.lanes in (1, other.lanes)


@dataclass(eq=False, kw_only=True)
class Variable(Term):
    """One that only whole assignments change, or a function's parameter."""

    scope: str
    previous: Term


@dataclass(eq=False, kw_only=True)
class Site(Term):
    """An operand in the source. `maker` is the instruction that computes it, from `parts`."""

    position: Position
    scopes: list[str]  # the blocks around it, from the innermost out
    user: ir.Instruction
    maker: ir.Instruction | None
    literal: float | None
    is_converted: bool  # from another type, or from a scalar to a vector
    parts: list["Site"]
    subscript: "Site | None" = None  # if it is an array's element
    reads: Variable | None = None
    assigns: Variable | None = None
    visible: list[Term] = field(default_factory=list)
    copies: tuple["Site", ...] = ()  # if it stands for several sites, which all change alike

    @cached_property
    def line(self) -> tuple[str, int]:
        return self.position.file, self.position.line

    @cached_property
    def steers(self) -> bool:
        """Whether it goes into an address, or into a comparison of integers."""
        compares = any(getattr(one, "operator", "") == "icmp" for one in (self.user, self.maker))
        return self.is_index or compares or bool(self.reads and self.reads.is_index)

    @property
    def is_condition(self) -> bool:
        return self.type == "i1"

    @property
    def is_element(self) -> bool:
        return isinstance(self.maker, ir.Load) and not self.reads

    @property
    def is_id(self) -> bool:
        """Whether it asks for an id or a size of the launch."""
        return self.text.startswith("get_") and bool(self.callee)

    @property
    def callee(self) -> str:
        return self.maker.callee if isinstance(self.maker, ir.Call) else ""

    @property
    def is_maximum(self) -> bool:
        return "max" in self.callee and not self.steers


class Outline:
    """`sites` are in the order of the inlined kernel."""

    def __init__(self, build: Build) -> None:
        self._build, self._debug, body = build, build.declared.debug, build.analysis.body
        self.kernel_scope = build.declared.location
        self.slot_count = next(one.slot_count for one in body if isinstance(one, Entry))
        operands = list(dict.fromkeys(one.operand for one in body if isinstance(one, Hook)))
        self._slots = {one.assigns: (one.variable_slot, one.type) for one in operands if one.assigns}
        self._variables: dict[Hashable, Variable] = {}
        self._sites: dict[Operand, Site] = {}
        functions = {
            function.location: (symbol, function) for symbol, function in functions_of(build.declared).items()
        }
        by_function = defaultdict(list)
        for one in operands:
            by_function[id(one.function)].append(one)
        for own in by_function.values():
            scopes = next((self._debug.scopes(one.user.where) for one in own if one.user.where), [])
            for location in functions.keys() & scopes:
                self._add_function(*functions[location], own)
        for one, site in self._sites.items():
            site.assigns = self._variables.get(one.assigns)
        self.sites = [self._sites[one] for one in operands if one in self._sites]
        self.places = {site: place for place, site in enumerate(self.sites)}
        self.assignments: dict[Variable, list[Site]] = defaultdict(list)
        for site in self.sites:
            if site.assigns:
                self.assignments[site.assigns].append(site)
        self.has_exp = any("exp" in site.callee for site in self.sites)
        self.loops = list(self._loops(body))
        self._mark_indices()
        self._find_visible()

    def before(self, site: Site) -> list[Site]:
        return self.sites[: self.places[site]]

    def _add_function(self, symbol: str, function: Function, operands: list[Operand]) -> None:
        definitions = {**operands[0].function.definitions, **{one.user.result: one.user for one in operands}}
        declares = {one.operands[0]: one for one in function.body if isinstance(one, ir.Declare)}
        homes = {one.operands[1]: one.operands[0] for one in function.body if isinstance(one, ir.Store)}
        keys: dict[str, Hashable] = {address: definitions.get(address) for address in declares}
        for place, parameter in enumerate(function.parameters):
            if (home := homes.get(parameter.name, "")) in declares and home not in definitions:
                declares[parameter.name], keys[parameter.name] = declares[home], (symbol, place)
        declared = {name: self._debug.declaration(one.debug_entry) for name, one in declares.items()}
        unseen = _changed_unseen(function, operands, definitions)
        variables = {
            name: self._variable(keys[name], declared[name].name, one)
            for name, one in declares.items()
            if keys[name] in self._slots and name not in unseen
        }
        speller = Speller(definitions, declared, self._symbols, self._debug.position)
        by_user: dict[ir.Instruction, list[Site]] = defaultdict(list)
        where: ir.Where = function.location, None
        for one in operands:
            if one.user.result in speller.count_masks:
                continue
            value = speller.origin(one.value)
            maker = definitions.get(value)
            places = (maker and maker.where, one.user.where)
            where = next((at for at in places if at and self._debug.position(at).column), where)
            address = definitions.get(maker.operands[0]) if isinstance(maker, ir.Load) else None
            subscripts = by_user[address] if isinstance(address, ir.ElementPointer) else []
            self._sites[one] = Site(
                speller.text(one.user, one.place),
                one.slot,
                one.type,
                position=self._debug.position(where),
                scopes=self._debug.scopes(where),
                user=one.user,
                maker=maker,
                literal=literal(value),
                is_converted=value != one.value,
                parts=by_user[maker] if maker else [],
                subscript=subscripts[-1] if subscripts else None,
                reads=variables.get(maker.operands[0] if isinstance(maker, ir.Load) else value),
            )
            by_user[one.user].append(self._sites[one])

    def _variable(self, key: Hashable, name: str, declare: ir.Declare) -> Variable:
        slot, type_ = self._slots[key]
        previous = Term(f"{name} as it was before its last assignment", slot + (vector(type_)[0] or 1), type_)
        scope = self._debug.scopes(declare.where)[0] if declare.where else ""
        return self._variables.setdefault(key, Variable(name, slot, type_, scope=scope, previous=previous))

    def _find_visible(self) -> None:
        """A variable counts from its first assignment on, and an element from where it is loaded."""
        known: dict[tuple[str, str], Term] = {}
        for site in self.sites:
            visible = {term.text: term for (scope, _), term in known.items() if scope in site.scopes}
            site.visible = [term for term in visible.values() if term.text != site.text]
            if site.assigns:
                known[site.assigns.scope, site.assigns.text] = site.assigns
            if site.is_element and UNKNOWN not in site.text:
                known[site.scopes[0], site.text] = site

    @cached_property
    def repeated(self) -> list[Site]:
        """Stand-ins for sites that may share a fault: equal ones, and assignments of one line or shape."""
        groups: dict[Hashable, list[Site]] = defaultdict(list)
        for site in self.sites:
            text = site.text if site.literal is None else number_text(site.literal)
            for extent in site.line, None:
                groups[text, extent, site.type].append(site)
                if isinstance(site.user, ir.Store):
                    groups[extent or re.sub(r"\d+|\.[xyzw]\b", "", text), site.type].append(site)
        return [_stand_in(group) for group in dict.fromkeys(map(tuple, groups.values())) if len(group) > 1]

    @cached_property
    def _symbols(self) -> dict[str, str]:
        """The source's names for functions, and for variables outside any frame."""
        names = self._build.declared.module.names
        return {new: unescape(old[1:]).rpartition(".")[2] for old, new in names.items()}

    def _loops(self, body: list[ir.Instruction]) -> Iterator[list[Site]]:
        """The sites of each loop. A value passes through the first whenever an iteration begins."""
        starts, ends = dict[str, int](), dict[int, int]()
        for place, one in enumerate(body):
            if isinstance(one, ir.Label):
                starts[one.result] = place
            elif isinstance(one, ir.Terminator):
                ends |= {starts[head]: place for head in one.targets if head in starts}
        for start, end in ends.items():
            hooked = (self._sites.get(one.operand) for one in body[start:end] if isinstance(one, Hook))
            if sites := list(filter(None, hooked)):
                yield sites

    def _mark_indices(self) -> None:
        pending = [site for site in self.sites if isinstance(site.user, ir.ElementPointer)]
        while pending:
            if not (site := pending.pop()).is_index:
                site.is_index = True
                pending += site.parts
                if site.reads:
                    site.reads.is_index = True
                    pending += self.assignments[site.reads]


def functions_of(kernel: DeclaredKernel) -> dict[str, Function]:
    """The kernel and all that it calls."""
    module, functions, pending = kernel.module, {}, [kernel.symbol]
    while pending:
        if (symbol := pending.pop()) not in functions and module.defines(symbol):
            functions[symbol] = module.function(symbol)
            pending += [one.callee for one in functions[symbol].body if isinstance(one, ir.Call)]
    return functions


@lru_cache(maxsize=8)
def outline_of(build: Build) -> Outline:
    return Outline(build)


def _stand_in(copies: tuple[Site, ...]) -> Site:
    first = copies[0]
    visible = [term for term in first.visible if all(term in one.visible for one in copies)]
    shapes = {tuple(part.type for part in one.parts) for one in copies}
    return replace(first, copies=copies, visible=visible, parts=first.parts if len(shapes) == 1 else [])


def _changed_unseen(
    function: Function, operands: list[Operand], definitions: Mapping[str, ir.Instruction]
) -> set[str]:
    """The variables that may be changed lane by lane or through a pointer, which their slots would miss."""
    targets = (definitions.get(one.user.operands[0]) for one in operands if isinstance(one.user, ir.Store))
    addresses = {target.operands[0] for target in targets if isinstance(target, LanePointer)}
    for one in function.body:
        addresses.update(one.operands[isinstance(one, ir.Load | ir.Store | ir.Declare) :])
    return {name for name in addresses if isinstance(definitions.get(name), ir.Alloca)}

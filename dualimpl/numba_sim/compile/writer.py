"""Writes the IR of one function, and knows where the shared structures lie."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from dualimpl.frontend.ir.syntax import Types, overload, vector
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.tracking import Proved, Tracking

LIKELY, UNLIKELY = "!prof !1", "!prof !2"
# For the loop over work-items. Unrolling it would take long to build, and gain little.
ITEM_LOOP, INDEPENDENT_ITEM_LOOP, ACCESS_GROUP = (
    ", !llvm.loop !7",
    ", !llvm.loop !4",
    ", !llvm.access.group !3",
)
METADATA = """\
!0 = !{}
!1 = !{!"branch_weights", i32 1048576, i32 1}
!2 = !{!"branch_weights", i32 1, i32 1048576}
!3 = distinct !{}
!4 = distinct !{!4, !5, !6}
!5 = !{!"llvm.loop.parallel_accesses", !3}
!6 = !{!"llvm.loop.unroll.disable"}
!7 = distinct !{!7, !6}
"""


def _sizes(local_size: Sequence[int]) -> dict[str, int]:
    return {f"local_size{axis}": size for axis, size in enumerate(local_size)} | {
        "group_size": math.prod(local_size)
    }


class Writer:
    """Wherever this writes, `%state`, `%item` and `%local.id0` to `%local.id2` are in scope.

    A branch to `%exit` gives up the work-group.
    """

    def __init__(
        self, types: Types, tracking: Sequence[Tracking] | None, proved: Proved | None = None
    ) -> None:
        self.types, self.tracking, self.optimised = types, tracking, tracking is not None
        self.proved_sites = proved.sites if proved else frozenset()
        self.in_step = bool(proved and proved.in_step)
        self._known_fields = _sizes(proved.local_size) if proved else {}
        self.lines: list[str] = []
        self.prologue: list[str] = []  # runs before the loop over work-items
        self.item_prologue: list[str] = []  # runs whenever a work-item starts or goes on
        self.declarations: dict[str, str] = {}
        # A probe's variables that cross barriers with those of the kernel that they stand beside.
        self.companions: dict[str, str] = {}
        self.on_stack: dict[int | str, str] = {}  # the memory of private regions that need no tables, by slot
        self.calls_runtime = False
        self._shared_values: dict[str, str] = {}
        self.counters: dict[str, str] = {}
        self._names = 0

    def name(self) -> str:
        self._names += 1
        return f"%t{self._names}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, expression: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {expression}")
        return name

    def invariant(self, expression: str) -> str:
        """A value that is the same for the whole group, computed once."""
        return self._shared_values.get(expression) or self._share(expression, self.prologue)

    def per_item(self, expression: str) -> str:
        """A value that depends on the work-item's ids alone."""
        return self._shared_values.get(expression) or self._share(expression, self.item_prologue)

    def _share(self, expression: str, lines: list[str]) -> str:
        name = self._shared_values[expression] = self.name()
        lines.append(f"{name} = {expression}")
        return name

    def variable(self, type_: str) -> str:
        name = self.name()
        self.prologue.append(f"{name} = alloca {type_}, align 16")
        return name

    @contextmanager
    def helper(self, name: str, type_: str, parameters: str, result: str) -> Iterator["Writer"]:
        """Writes another function, whose first parameters are the state and the item."""
        helper = Writer(self.types, self.tracking)
        helper.declarations = self.declarations
        yield helper
        head = f"define internal {type_} {name}(ptr %state, i64 %item, {parameters}) nounwind {{"
        body = [*helper.prologue, *helper.item_prologue, *helper.lines]
        self.declarations[name] = "\n".join([head, *body, f"ret {type_} {result}\n}}"])

    # Control flow

    def block(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")

    def new_block(self, label: str = "") -> str:
        label = label or self.name()
        self.do(f"br label {label}")
        self.block(label)
        return label

    def branch_unless(self, condition: str, otherwise: str) -> None:
        onward = self.name()
        self.do(f"br i1 {condition}, label {onward}, label {otherwise}, {LIKELY}")
        self.block(onward)

    @contextmanager
    def rarely(self, condition: str) -> Iterator[None]:
        taken, onward = self.name(), self.name()
        self.do(f"br i1 {condition}, label {taken}, label {onward}, {UNLIKELY}")
        self.block(taken)
        yield
        self.new_block(onward)

    # Values and memory

    def at(self, base: str, offset: int | str) -> str:
        return self.let(f"getelementptr i8, ptr {base}, i64 {offset}")

    def copy(self, target: str, source: str, nbytes: int | str) -> None:
        self.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {nbytes}, i1 false)")

    def fill(self, target: str, byte: int | str, nbytes: int | str) -> None:
        self.do(f"call void @llvm.memset.p0.i64(ptr {target}, i8 {byte}, i64 {nbytes}, i1 false)")

    def add_to(self, address: str, amount: int | str) -> str:
        """Add to a word in memory, and return the sum."""
        total = self.let(f"add i64 {self.let(f'load i64, ptr {address}')}, {amount}")
        self.do(f"store i64 {total}, ptr {address}")
        return total

    def word(self, type_: str, value: str, signed: bool = True) -> str:
        """A pointer or an integer as 64 bits. Anything else is 0."""
        if type_.startswith("ptr"):
            return self.let(f"ptrtoint {type_} {value} to i64")
        if type_ in ("i8", "i16", "i32"):
            return self.let(f"{'sext' if signed else 'zext'} {type_} {value} to i64")
        return value if type_ == "i64" else "0"

    def slot_of(self, type_: str, pointer: str) -> str:
        return self.let(f"lshr i64 {self.word(type_, pointer)}, {abi.SLOT_SHIFT}")

    def is_among(self, word: str, ascending: Sequence[int]) -> str:
        found = "false"
        for _, run in groupby(enumerate(ascending), key=lambda pair: pair[1] - pair[0]):
            first, *others = (number for _, number in run)
            in_run = self.let(f"icmp ule i64 {self.let(f'sub i64 {word}, {first}')}, {len(others)}")
            found = self.let(f"or i1 {found}, {in_run}")
        return found

    def splat(self, type_: str, value: int | str) -> str:
        """A scalar in every lane of `type_`, which may be a scalar itself."""
        lanes, lane = vector(type_)
        if not lanes:
            return str(value)
        if isinstance(value, int):
            return f"splat ({lane} {value})"
        first = self.let(f"insertelement {type_} zeroinitializer, {lane} {value}, i32 0")
        return self.let(f"shufflevector {type_} {first}, {type_} {first}, <{lanes} x i32> zeroinitializer")

    def reduce(self, operation: str, type_: str, value: str) -> str:
        lanes, lane = vector(type_)
        if not lanes:
            return value
        return self.let(f"call {lane} @llvm.vector.reduce.{operation}.{overload(type_)}({type_} {value})")

    # The structures of `abi`

    def state_field(self, field: str) -> str:
        return self.invariant(f"getelementptr i8, ptr %state, i64 {getattr(abi.State, field).offset}")

    def state(self, field: str, type_: str = "i64") -> str:
        """A field that does not change while the kernel's code runs."""
        if field in self._known_fields:
            return str(self._known_fields[field])
        return self.invariant(f"load {type_}, ptr {self.state_field(field)}, align 8, !invariant.load !0")

    def region(self, slot: int | str, field: str, type_: str = "i64") -> str:
        first, size = ctypes.sizeof(abi.State) + getattr(abi.Region, field).offset, ctypes.sizeof(abi.Region)
        if isinstance(slot, int):
            address = self.invariant(f"getelementptr i8, ptr %state, i64 {first + slot * size}")
            return self.invariant(f"load {type_}, ptr {address}, align 8, !invariant.load !0")
        address = self.at(self.at("%state", first), self.let(f"mul i64 {slot}, {size}"))
        return self.let(f"load {type_}, ptr {address}, align 8, !invariant.load !0")

    def base(self, slot: int | str) -> str:
        """The host address of a region."""
        return self.on_stack.get(slot) or self.region(slot, "base", "ptr")

    def counter(self, field: str) -> str:
        """A variable that starts at 0, and is added to a field of the state in the end."""
        return self.counters.setdefault(field, f"%counter.{field}")

    def counter_definitions(self) -> list[str]:
        return [f"{name} = alloca i64\nstore i64 0, ptr {name}" for name in self.counters.values()]

    def function(self, state: str) -> str:
        """All that was written, as the function `run`."""
        lines = [*self.counter_definitions(), *self.prologue, *self.lines]
        return "\n".join([f"define i64 @run({state}) nounwind {{\nbegin:", *lines, "ret i64 0\n}"])

    def flush_counters(self) -> None:
        for field, counter in self.counters.items():
            self.add_to(self.state_field(field), self.let(f"load i64, ptr {counter}"))

    def is_sink(self, address: str) -> str:
        """Whether a host address, as a word, is that of a refused access."""
        sink = self.invariant(f"ptrtoint ptr {self.state_field('sink')} to i64")
        return self.let(f"icmp eq i64 {address}, {sink}")

    def fault_count(self, site: int, code: int) -> str:
        """The address of a fault's count."""
        return self.at(self.state("fault_counts", "ptr"), 8 * (site * abi.FAULT_CODES + code))

    @contextmanager
    def first_fault(self, site: int, code: int) -> Iterator[None]:
        """What is written within must report the fault. It runs once; later faults are only counted."""
        if not self.optimised:  # the runtime counts them too, and this is less to compile
            yield
            return
        counter, later, done = self.fault_count(site, code), self.name(), self.name()
        self.branch_unless(self.let(f"icmp eq i64 {self.let(f'load i64, ptr {counter}')}, 0"), later)
        yield
        self.do(f"br label {done}")
        self.block(later)
        self.add_to(counter, 1)
        self.new_block(done)

    def report(self, code: int, site: int | str, a: int | str = 0, b: int | str = 0) -> None:
        """Record a fault. `a` and `b` are words for its wording."""
        self.runtime("report_fault", code, site, a, b)

    def runtime(self, function: str | Callable[..., int], *words: int | str) -> str:
        """Call a function that is marked `native.exported`. It gets the state's address, then `words`."""
        name, self.calls_runtime = function if isinstance(function, str) else function.__name__, True
        # Quick code calls the runtime all the time, so it says just once whose turn it is.
        turn, lines = (
            f"store i64 %item, ptr {self.state_field('item')}",
            self.lines if self.optimised else self.item_prologue,
        )
        if self.optimised or turn not in lines:
            lines.append(turn)
        arguments = ", ".join(["ptr %state", *(f"i64 {word}" for word in words)])
        if name not in self.declarations:
            self._declare(name, len(words))
        if self.optimised:
            return self.let(f"call preserve_mostcc i64 @{name}.rarely({arguments})")
        return self.let(f"call i64 @{name}({arguments})")

    def _declare(self, name: str, words: int) -> None:
        formals = ", ".join(["ptr %state", *(f"i64 %w{place}" for place in range(words))])
        self.declarations[name] = f"declare i64 @{name}({formals}) nounwind"
        if self.optimised:  # The detour saves the registers, so that a hot loop need not expect to lose them.
            self.declarations[f"{name}.rarely"] = (
                f"define internal preserve_mostcc i64 @{name}.rarely({formals}) noinline cold nounwind {{\n"
                f"%result = call i64 @{name}({formals})\nret i64 %result\n}}"
            )

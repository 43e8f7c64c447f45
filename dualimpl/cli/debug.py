"""`dualimpl debug`"""

import sys
from argparse import ArgumentTypeError, Namespace
from cmd import Cmd
from pathlib import PurePath
from textwrap import indent

from dualimpl.binding import work_item
from dualimpl.cli.options.shared import integers, positive
from dualimpl.cli.sim_launch import checked_launch
from dualimpl.cli.status import CLEAN, FAULTS
from dualimpl.conformance import Report
from dualimpl.findings import element_name, work_item_name
from dualimpl.launch import Pointer
from dualimpl.numba_sim.observe.replays import Observed
from dualimpl.numba_sim.observe.slices import slice_of
from dualimpl.numba_sim.observe.stepping.session import DebugSession

_LINES_AROUND = 5
_MOST_STEPS_SHOWN = 24
_SHORT_NAMES = {
    **{"s": "step", "n": "next", "c": "continue", "r": "reverse", "b": "break"},
    **{"p": "print", "l": "list", "q": "quit", "EOF": "quit", "bt": "where"},
}


def main(options: Namespace) -> int:
    report = checked_launch(options)
    debugger = Debugger(report)
    while True:
        try:
            debugger.cmdloop()
            return CLEAN if report.ok else FAULTS
        except KeyboardInterrupt:  # as in other debuggers, it only ends the command
            print()


class Debugger(Cmd):
    """A command's docstring is its help."""

    prompt = "(debug) "

    def __init__(self, report: Report) -> None:
        super().__init__()
        self._report, job = report, report.job
        (self._launch,) = job.launches
        if not all(self._launch.global_size):
            raise ValueError("the launch has no work-item")
        self._session = DebugSession(
            Observed(self._launch, job.working_copy(), job.limits, job.variables, for_trace=True)
        )
        self._breakpoints: list[str] = []
        print(f"{self._launch.kernel}: {self._summary()}. `help` lists the commands.")
        self._show()

    def _summary(self) -> str:
        findings, differences = len(self._report.findings), self._report.differences
        parts = [f"{findings:,} finding{'s' * (findings != 1)}"] if findings else []
        parts += [
            f"{one.count:,} of {one.size:,} elements of {one.argument} are wrong" for one in differences
        ]
        return f"{', '.join(parts)}; `finding` goes to the first" if parts else "no findings"

    def precmd(self, line: str) -> str:
        if not sys.stdin.isatty():  # so that a script's output reads like a conversation
            print("" if line == "EOF" else line)
        word, _, rest = line.removeprefix("\ufeff").strip().partition(" ")
        return f"{_SHORT_NAMES.get(word, word)} {rest}".strip()

    def onecmd(self, line: str) -> bool:
        try:
            return super().onecmd(line)
        except (ArgumentTypeError, ValueError) as error:
            print(error)
            return False

    def default(self, line: str) -> None:
        raise ValueError(f"there is no command {line.split()[0]!r}; `help` lists them")

    def _show(self) -> None:
        session = self._session
        caller = f", called from {session.position.caller}" if session.position.caller else ""
        print(f"{work_item_name(session.global_id)} at {session.position}{caller}")
        print(f"  | {session.position.code}")
        for step in session.steps[:_MOST_STEPS_SHOWN]:
            print(f"    {step}")
        if len(session.steps) > _MOST_STEPS_SHOWN:
            print(f"    ... and {len(session.steps) - _MOST_STEPS_SHOWN:,} more")

    def do_step(self, count: str) -> None:
        """step [N]          run one line, or N, going into helpers (s)"""
        self._session.step(positive(count or "1"))
        self._show()

    def do_next(self, count: str) -> None:
        """next [N]          run one line, or N, going over helpers (n)"""
        before = self._session.visit
        try:
            for _ in range(positive(count or "1")):
                self._session.next()
        finally:
            if self._session.visit != before:
                self._show()

    def do_back(self, count: str) -> None:
        """back [N]          go back one line, or N"""
        self._session.step(-positive(count or "1"))
        self._show()

    def do_break(self, line: str) -> None:
        """break [LINE]      stop at a line, such as 12 or helpers.h:12; or list the breakpoints (b)"""
        if line.isdecimal():
            line = f"{PurePath(self._session.position.file).name}:{line}"
        if line and not self._session.has_line(line):
            raise ValueError(f"{self._launch.kernel} has no code at {line}")
        self._breakpoints = list(dict.fromkeys(filter(None, [*self._breakpoints, line])))
        print(f"breakpoints: {', '.join(self._breakpoints) or 'none'}")

    def do_delete(self, line: str) -> None:
        """delete [LINE]     remove a breakpoint, or all"""
        self._breakpoints = [
            one for one in self._breakpoints if line and line not in (one, one.rpartition(":")[2])
        ]
        self.do_break("")

    def do_continue(self, count: str) -> None:
        """continue [N]      run to the next breakpoint, or the Nth (c)"""
        self._run(positive(count or "1"))

    def do_reverse(self, count: str) -> None:
        """reverse [N]       go back to the last breakpoint, or the Nth (r)"""
        self._run(-positive(count or "1"))

    def _run(self, count: int) -> None:
        if not self._session.run_to(self._breakpoints, count):
            end = (
                "start"
                if count < 0
                else "end"
                if self._session.timeline.is_complete
                else "last recorded line"
            )
            print(f"reached the work-item's {end}")
        self._show()

    def do_item(self, global_id: str) -> None:
        """item X,Y,Z        switch to another work-item, at the same line"""
        if global_id and not self._session.switch_to(
            work_item(self._launch, integers(global_id.strip("()")))
        ):
            print("it never runs that line, so this is its last")
        self._show()

    def do_finding(self, number: str) -> None:
        """finding [N]       go to the first finding, or the Nth; wrong elements come after them"""
        findings, mismatches = self._report.findings, self._report.mismatches
        place = positive(number or "1") - 1
        if place < len(findings):
            print(findings[place])
            self._session.go_to_finding(findings[place])
        elif place - len(findings) < len(mismatches):
            mismatch = mismatches[place - len(findings)]
            print(mismatch.headline())
            self._session.go_to_writer(f"{element_name(mismatch.argument, mismatch.index or (0,))[:-1]},]")
        else:
            raise ValueError(f"there are {len(findings) + len(mismatches) or 'no'} findings")
        self._show()

    def do_writer(self, element: str) -> None:
        """writer ELEMENT    go to the last store to an element or a variable"""
        self._session.go_to_writer(element)
        self._show()

    def do_why(self, element: str) -> None:
        """why ELEMENT       list the steps that made the final value of an argument's element"""
        slot, offset, nbytes = self._session.element(element)
        place, job = self._session.observed.build.regions[slot].parameter, self._report.job
        if place is None or not isinstance(pointer := self._launch.args[place], Pointer):
            raise ValueError(f"{element} is no element of an argument in global memory")
        offsets = range(offset, offset + nbytes, pointer.view.dtype.itemsize)
        print(
            slice_of(
                job.launches,
                self._session.observed.memory,
                pointer,
                offsets,
                limits=job.limits,
                variables=job.variables,
            )
        )

    def do_print(self, expression: str) -> None:
        """print EXPRESSION  show a value as it is after this line: sum, v.x, tile[y][x + 1], dst[2, :] (p)"""
        self._print(expression, self._session.text_of(expression))

    def do_locals(self, _: str) -> None:
        """locals            show the variables in scope"""
        for name, text in self._session.variables():
            self._print(name, text)

    @staticmethod
    def _print(name: str, text: str) -> None:
        print(f"{name} = {indent(text, ' ' * (len(name) + 3)).lstrip()}")

    def do_where(self, _: str) -> None:
        """where             show this line and the calls that led to it"""
        print(f"{work_item_name(self._session.global_id)}, line {self._session.visit + 1:,} of its run")
        for position in self._session.position.stack():
            print(f"  {position}  {position.code}")

    def do_list(self, _: str) -> None:
        """list              show the source around this line (l)"""
        position = self._session.position
        for number, text in enumerate(self._report.job.lines_of(position.file), 1):
            if abs(number - position.line) <= _LINES_AROUND:
                print(f"{'>' if number == position.line else ' '}{number:4}  {text}".rstrip())

    def do_help(self, name: str) -> None:
        """help              list the commands; an empty line repeats the last one"""
        for method in vars(Debugger).values():
            if getattr(method, "__name__", "").startswith(f"do_{_SHORT_NAMES.get(name, name)}"):
                print(method.__doc__)

    def do_quit(self, _: str) -> bool:
        """quit              leave (q)"""
        return True

"""Turns what a call observed into findings, sends them to the server, and stops the host at an error."""

import threading
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from dualimpl.driver.call_sites import locate
from dualimpl.driver.host import Host
from dualimpl.driver.observations import Observation, Remark
from dualimpl.driver.settings import Settings
from dualimpl.driver.summary import Entry
from dualimpl.driver.suppressions import excuse
from dualimpl.errors import KernelFault
from dualimpl.findings import Finding, Position

_STOPPED_STATUS = 1


class Reporter:
    """`deliver` may wait for a Python host's interpreter, and so must run outside the worker's lock."""

    def __init__(self, settings: Settings, server: Connection, process_id: int) -> None:
        self._settings, self._server, self._process_id = settings, server, process_id
        self._sending = threading.Lock()

    def send(self, *message: Any) -> None:
        with self._sending:
            self._server.send(message)

    def is_error(self, observed: Observation) -> bool:
        """Whether a finding of the simulator is an error that nothing lets pass."""
        assert observed.finding
        is_let_pass = self._is_ignored(observed, observed.finding.line) or excuse(observed.finding)
        return observed.finding.severity == "error" and not is_let_pass

    def deliver(self, host: Host) -> None:
        faults = [one for one in host.observed if isinstance(one, Observation) and self._counts(one)]
        remarks = [one for one in host.observed if isinstance(one, Remark)]
        if not faults and not remarks:
            return
        host.site.capture(host)
        for remark in remarks:
            site = _named(locate(remark.site, self._process_id))
            self.send("count", remark.tally, f"{remark.subject}, launched at {site}", remark.reason)
        entries = [(one, self._entry(one)) for one in faults]
        entries = [(one, entry) for one, entry in entries if not self._is_ignored(one, entry.finding.line)]
        errors = [(one, entry) for one, entry in entries if entry.finding.severity == "error"]
        if errors:
            _flush_output(host)
        self._send_entries([entry for _, entry in entries])
        for launch in {one.launch for one, _ in errors}:
            if launch and not launch.is_faulty:
                launch.is_faulty = True
                self.send("add", "faulty")
                if launch.before and self._settings.save_failure:
                    self.send("save", launch.before)
        if errors:
            self._fail(host, [entry for _, entry in entries], *errors[0])

    def deliver_last(self, observed: Observation) -> None:
        """Report something once the host is gone."""
        entry = self._entry(observed)
        if not self._is_ignored(observed, entry.finding.line):
            self._send_entries([entry])

    def _send_entries(self, entries: list[Entry]) -> None:
        """A call counts once for each fault, even if a macro puts several in one place."""
        sent = set()
        for entry in entries:
            if entry.key not in sent:
                sent.add(entry.key)
                self.send("finding", entry)

    def _entry(self, observed: Observation) -> Entry:
        site = locate(observed.site, self._process_id)
        remarks = [f"{words} {_named(locate(place, self._process_id))}" for words, place in observed.places]
        finding = observed.finding or Finding(observed.kind, observed.message, site)
        finding = replace(finding, message="\n".join([finding.message, *remarks]))
        if observed.finding:
            assert observed.launch
            launch = f"{observed.launch.kernel}, global size {observed.launch.global_size}"
            lines = [str(finding), f"  in {launch}, launched at {_named(site)}", *_code(site)]
        else:
            headline, *remarks = finding.message.splitlines()
            lines = [f"{_named(site)}: {finding.severity}: {finding.kind}: {headline}", *_code(site)]
            lines += [f"  {remark}" for remark in remarks]
        return Entry(finding, observed.kernel, site, "\n".join(lines))

    def _counts(self, observed: Observation) -> bool:
        if self._is_ignored(observed, observed.finding.line if observed.finding else None):
            return False
        if observed.finding and (reason := excuse(observed.finding)):
            self.send("count", "suppressed", f"{observed.kind} in {observed.kernel}", reason)
            return False
        return True

    def _is_ignored(self, observed: Observation, line: int | None) -> bool:
        return any(rule.covers(observed.kind, observed.kernel, line) for rule in self._settings.ignore)

    def _fail(self, host: Host, entries: list[Entry], cause: Observation, first_error: Entry) -> None:
        python = host.process.python
        if python and python.fault_hook:
            fault = KernelFault(
                [entry.finding for entry in entries], cause.launch.before if cause.launch else None
            )
            fault.add_note(first_error.text.removeprefix(str(first_error.finding)).lstrip("\n "))
            python.raise_after_call(host, fault)
        elif not self._settings.keep_going:
            self.send("add", "stopped")
            host.call("_exit", _STOPPED_STATUS)


def _flush_output(host: Host) -> None:
    """What the program has printed so far belongs before the finding."""
    if host.process.python:
        host.process.python.flush(host)
    host.print("")


def _named(position: Position) -> str:
    return f"{position.file}:{position.line}" if position.line else position.file


def _code(position: Position) -> list[str]:
    lines = [f"    {position.code}"] if position.code else []
    return lines + [f"  called from {_named(call)}: {call.code}" for call in position.stack()[1:]]

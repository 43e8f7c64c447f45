"""Queues and their commands. A command runs as soon as it is enqueued, unless a user event holds it back."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic_ns

from dualimpl.driver.constants import COMPLETE, QUEUE_OUT_OF_ORDER, QUEUED, SUBMITTED, Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Object, Refused
from dualimpl.driver.observations import LaunchRecord, Observation, Place, Remark
from dualimpl.driver.ordering import CommandOrder, Moment

Action = Callable[[Host, "Command"], None]


class Command:
    """`name` is the API function, `type` its CL_COMMAND constant. A user event is a command with no queue."""

    __slots__ = (
        *("action", "after", "blockers", "callbacks", "dependents", "held", "kernel", "launch"),
        *("moment", "name", "queue", "site", "status", "times", "type", "wait_list"),
    )
    moment: Moment

    def __init__(self, host: Host, name: str, type_: int, queue: "Queue | None") -> None:
        self.name, self.type, self.queue, self.site = name, type_, queue, host.site
        self.status: int = QUEUED if queue else SUBMITTED
        self.action: Action | None = None
        self.kernel: str | None = None
        self.launch: LaunchRecord | None = None  # while it runs
        self.held: Sequence[Object] = ()
        self.wait_list: Sequence[Command] = ()
        self.after: Sequence[Command] = ()  # the wait list, and what the queue puts first
        self.blockers = 0
        self.dependents: list[Command] = []
        self.callbacks: list[tuple[int, int, int, int]] = []  # status, function, event, data
        self.times = [monotonic_ns()]  # when it was queued, started and ended

    def __str__(self) -> str:
        return f"kernel {self.kernel}" if self.kernel else self.name

    def fault(self, kind: str, message: str, *places: Place) -> Observation:
        return Observation(kind, message, self.site, self.kernel, launch=self.launch, places=places)

    def remark(self, tally: str, reason: object) -> Remark:
        return Remark(tally, str(self.kernel), self.site, str(reason).strip().partition("\n")[0])

    def wait(self, host: Host) -> bool:
        """Block until it has ended, and return whether it succeeded."""
        while self.status > COMPLETE:
            host.process.progress.wait()
        self.moment.tell_host()
        return self.status == COMPLETE

    def call_back(self, host: Host) -> None:
        """Have the host run each callback whose status was reached."""
        due = [callback for callback in self.callbacks if self.status <= callback[0]]
        self.callbacks = [callback for callback in self.callbacks if self.status > callback[0]]
        for status, function, event, data in sorted(due, key=lambda callback: -callback[0]):
            host.callbacks.append((function, event, self.status if self.status < 0 else status, data))
            host.after_callbacks.append(host.process.handles.objects[event].drop_hold)
            if status == COMPLETE:
                self.moment.tell_host()

    def run(self, host: Host) -> None:
        """A Refused from the action is raised once the command has failed."""
        assert self.queue
        self.moment = Moment([command.moment for command in self.after], self.queue.timeline)
        self.times.append(monotonic_ns())
        status: int = Status.OUT_OF_HOST_MEMORY
        try:
            if any(command.status < 0 for command in self.wait_list):
                raise Refused(Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "")
            if self.action:
                self.action(host, self)
            status = COMPLETE
        except Refused as refusal:
            status = refusal.status
            # Only a blocking call returns that status.
            if status != Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
                raise
        finally:
            self.times.append(monotonic_ns())
            self._end(host, status)

    def end_user_event(self, host: Host, status: int) -> None:
        """Run all the commands that this sets free."""
        self.moment = Moment((), None)
        self._end(host, status)
        ended = deque([self])
        while ended:
            blocker = ended.popleft()
            for command in blocker.dependents:
                command.blockers -= 1
                if not command.blockers:
                    with suppress(Refused):  # Its event has the status, and the summary the reason.
                        command.run(host)
                    ended.append(command)
            blocker.dependents = []
        host.process.progress.notify_all()

    def _end(self, host: Host, status: int) -> None:
        held, self.status = self.held, status
        self.action = self.launch = None
        self.held = self.after = self.wait_list = ()
        if self.callbacks:
            self.call_back(host)
        for one in held:
            one.drop_hold(host)


class Queue(Object):
    noun, invalid = "command queue", Status.INVALID_COMMAND_QUEUE

    def __init__(self, host: Host, context: Context, flags: int, properties: tuple[int, ...]) -> None:
        super().__init__(host, context)
        self.context, self.flags, self.properties = context, flags, properties
        self.timeline = None if flags & QUEUE_OUT_OF_ORDER else CommandOrder()
        self._barrier: list[Command] = []  # the last one, which all later commands follow
        self._since_barrier: list[Command] = []
        host.process.concurrency += 1 if self.timeline else 2

    def on_end(self, host: Host) -> None:
        host.process.concurrency -= 1 if self.timeline else 2

    def submit(self, host: Host, command: Command, follows_all: bool, is_barrier: bool) -> None:
        command.after = [*command.wait_list, *self._barrier, *(self._since_barrier if follows_all else ())]
        if self.timeline or is_barrier:
            self._barrier = [command]
        else:
            self._since_barrier.append(command)
        if is_barrier and follows_all:
            self._since_barrier = []
        for one in command.held:
            one.holds += 1
        for earlier in command.after:
            if earlier.status > COMPLETE:
                earlier.dependents.append(command)
                command.blockers += 1
        if command.blockers or host.process.concurrency > 1:
            command.site.wanted = True
        if not command.blockers:
            command.run(host)

    def finish(self, host: Host) -> None:
        for command in [*self._barrier, *self._since_barrier]:
            command.wait(host)
        self._since_barrier = [command for command in self._since_barrier if command.status > COMPLETE]


class EventObject(Object):
    noun, invalid = "event", Status.INVALID_EVENT

    def __init__(self, host: Host, context: Context, command: Command) -> None:
        super().__init__(host, command.queue or context)
        self.context, self.command = context, command

"""The result of a check.

result, plain                    as data, as text and as JSON
page, source_view, templates/    as a page
maps, reads, packing             what the page draws: each element's state, writer and reads
"""

import os

from dualimpl import saved
from dualimpl.conformance.compare import Tolerance
from dualimpl.conformance.report.result import CheckResult, Difference, Verdict
from dualimpl.files import write_whole

__all__ = ["Difference", "Report", "Verdict"]


class Report(CheckResult):
    """What the back ends made of the same launches. It shows itself as a page in a notebook."""

    def html(self, *, profile: bool = False) -> str:
        """A page that needs no other file, made by replaying. `profile` adds each line's memory traffic."""
        from dualimpl.conformance.report.page import render  # most checks never need its template engine

        return render(self, profile)

    def save(self, path: str | os.PathLike[str], *, profile: bool = False) -> None:
        """Write `html()` to a file."""
        write_whole(path, self.html(profile=profile).encode())

    def save_launch(self, folder: str | os.PathLike[str]) -> None:
        """Write the launch with its sources, inputs and expected values, for `dualimpl sim` to replay."""
        job, expected = self.job, {}
        if len(job.launches) != 1:
            raise ValueError(f"a folder holds one launch, but {job.title} has {len(job.launches)}")
        for operand in job.operands:
            if operand.slot is not None and operand.expected is not None:
                rule = operand.tolerance
                bounds = (rule.relative, float(rule.absolute)) if isinstance(rule, Tolerance) else ()
                expected[operand.slot] = saved.Expected(operand.expected, *bounds)
        saved.save(
            folder,
            saved.SavedLaunch(job.launches[0], job.memory, job.defined, job.variables, expected),
            job.limits,
        )

    def _repr_html_(self) -> str:
        from dualimpl.conformance.report.page import embed

        return embed(self.html())

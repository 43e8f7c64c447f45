"""The result of a check.

result, plain                    as data, as text and as JSON
page, source_view, templates/    as a page
maps, reads, packing             what the page draws: each element's state, writer and reads
"""

import os

from dualimpl.conformance.report.result import Difference, Result, Verdict
from dualimpl.files import write_whole

__all__ = ["Difference", "Report", "Verdict"]


class Report(Result):
    """What the back ends made of the same launches. It shows itself as a page in a notebook."""

    def html(self) -> str:
        """A page that needs no other file. Making it replays the launches."""
        from dualimpl.conformance.report.page import render  # most checks never need its template engine

        return render(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `html()` to a file."""
        write_whole(path, self.html().encode())

    def _repr_html_(self) -> str:
        from dualimpl.conformance.report.page import embed

        return embed(self.html())

"""What optimised code is built for: the tables beside each region, and what has been proved of the launch."""

from typing import NamedTuple


class Tracking(NamedTuple):
    """Optimised code is built for these values, and assumes them.

    A granule is the largest unit that all aligned accesses to the region are made of.
    """

    space: int
    at_origin: bool  # its pointer is `abi.origin` of its own slot
    granule: int = 0  # the bytes that a race cell stands for; 0 if it has none, since nothing can race there
    cell_size: int = 0
    defined_granule: int = 0  # the bytes that an entry of its map of defined bytes stands for; 0 for no map
    paged: bool = False  # each page is backed up when it is first reached

    @property
    def profile(self) -> int:
        """The same number for all regions that the same inline code can serve."""
        return (
            self.space
            | self.granule << 8
            | self.cell_size << 16
            | self.defined_granule << 24
            | self.paged << 32
        )


class Proved(NamedTuple):
    """What is known about a launch before it runs, and so needs no checking."""

    sites: frozenset[int]  # cannot fail; an access among them is in bounds, aligned and allowed
    race_free: frozenset[int]  # the slots of buffers that need no race cells
    unchecked: frozenset[int]  # the slots of local and private regions that need no tables at all
    local_size: tuple[int, ...]
    in_step: bool  # a group's work-items always stop together
    complete: bool  # no check is left, so the launch will never have to start over

    def includes(self, other: "Proved") -> bool:
        """Whether code that was built for another launch is right for this one too."""
        return self.sites >= other.sites and self[1:] == other[1:]

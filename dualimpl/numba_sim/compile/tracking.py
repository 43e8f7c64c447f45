"""What the simulator keeps beside a region's bytes in one launch."""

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

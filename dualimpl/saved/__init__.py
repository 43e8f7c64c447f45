"""Saved launches: a folder that holds all that is needed to replay one launch on any machine.

docs/saved-launches.md describes the format. Every later version of dualimpl must open every earlier one.
"""

from dualimpl.saved.folder import Expected, SavedLaunch, check_destination, is_saved_launch, load, save

__all__ = ["Expected", "SavedLaunch", "check_destination", "is_saved_launch", "load", "save"]

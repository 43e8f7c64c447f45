"""The options of `dualimpl devices`."""

from argparse import ArgumentParser

from dualimpl.cli.options.shared import add_json

SUMMARY = "list the OpenCL devices, and say which one is used"


def add_options(command: ArgumentParser) -> None:
    add_json(command)

"""The options of `dualimpl debug`."""

from argparse import ArgumentParser

from dualimpl.cli.options.sim import add_launch_options

SUMMARY = "step through one launch, forwards and backwards"


def add_options(command: ArgumentParser) -> None:
    add_launch_options(command)
    command.epilog = str(command.epilog).replace("dualimpl sim", "dualimpl debug")

"""Replays that watch what a kernel does: traces, slices, stepping, coverage and traffic."""

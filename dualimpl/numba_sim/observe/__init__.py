"""What a run can be asked to show besides its faults: logs of accesses, traces, and what it prints."""

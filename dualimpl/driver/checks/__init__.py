"""The checks on the host's side. The simulator checks what happens inside a launch."""

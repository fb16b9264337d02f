"""What the gate decides. Plain functions: no I/O, and the time is passed in."""

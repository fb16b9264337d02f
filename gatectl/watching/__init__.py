"""What the gate is doing and has done: status, top, history, stats and report."""

"""The shared state on disk, called the gate folder. It is the daemon's journal, and all callers can read it."""

"""gated: keeps the line and the slot table in memory, and tells each waiter when its turn has come."""

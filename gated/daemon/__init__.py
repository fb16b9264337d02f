"""gated: decides for every caller, from the gate folder, and tells each waiter when its turn has come."""

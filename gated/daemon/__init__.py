"""The daemon. It runs the scheduler for every caller, and tells each waiter when its turn has come."""

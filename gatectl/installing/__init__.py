"""Setting up the service, the shims and the agents."""

"""Keys across machines, on etcd. Nothing here is loaded by a call without --fleet-key."""

"""Distributed locks on etcd, called fleet keys. Nothing here is loaded by a call without --fleet-key."""

"""Changing what the gate does. Each command writes a file or rings a bell, so none needs the daemon."""

"""gate-run. Its usual path imports only `os`, C modules and msgpack; what a rare path needs, that path imports."""

"""The gate on disk: the truth that callers on the socket, callers without it and Bash gates all share."""

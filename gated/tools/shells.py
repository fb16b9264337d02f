"""Programs that only start other programs."""

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
WRAPPERS = ("arch", "caffeinate", "env", "nice", "nohup", "sudo", "time", "timeout", "uv", "uvx")  # of one command

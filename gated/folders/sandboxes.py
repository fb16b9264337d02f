"""The error messages for a sandboxed caller that may not write the gate's folders."""

import os

from gated.lean import suppress

_AGENTS = {  # the variable that its shells have, the one that moves its folder, and its settings
    "codex": ("CODEX_THREAD_ID", "CODEX_HOME", "config.toml"),
    "claude": ("CLAUDECODE", "CLAUDE_CONFIG_DIR", "settings.json"),  # last, since an editor's terminal sets it too
}


def settings_path(agent: str) -> str:
    _, variable, name = _AGENTS[agent]
    return os.path.join(os.environ.get(variable) or os.path.expanduser(f"~/.{agent}"), name)


def _is_set_up(agent: str) -> bool:
    with suppress(OSError), open(settings_path(agent), "rb") as file:  # there are none, or they are hidden
        return any(name in line for line in file for name in (b"/gated/shims", b"/gated/session.sh"))
    return False


def remedy(root: str) -> str:
    agents = [agent for agent, (variable, _, _) in _AGENTS.items() if variable in os.environ][:1] or list(_AGENTS)
    if not any(map(_is_set_up, agents)):
        commands = " or ".join(f"`gatectl setup {agent}`" for agent in agents)
        return (
            f"For a sandbox, run {commands} outside it, or list them in sandbox.filesystem.allowWrite (Claude Code) "
            "or sandbox_workspace_write.writable_roots (Codex)"
        )
    if not os.path.isdir(root):
        return "The gate folder is gone, and a sandbox cannot make it: run `gate-run true` outside the sandbox"
    return (
        "This session may be read-only or older than its agent's settings, or a project may overrule those. "
        "Outside the sandbox, run `gatectl doctor` from this folder; then start a new session"
    )

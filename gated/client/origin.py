"""Where a call comes from: its folder, checkout, agent and CI job. These are the only variables that are stored."""

from __future__ import annotations

import os

from gated import text
from gated.lean import suppress

_AGENTS = {
    "CODEX_THREAD_ID": "codex",
    "CODEX_SANDBOX": "codex",
    "CODEX_CI": "codex",
    "CURSOR_AGENT": "cursor",
    "GEMINI_CLI": "gemini",
    "OPENCODE": "opencode",
    "CLAUDECODE": "claude",  # last, since an editor's terminal sets it for other agents too
}
# GitHub Actions, GitLab, Buildkite, Jenkins
_COMMIT = ("GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "GIT_COMMIT")
_CI_JOB = ("GITHUB_RUN_NUMBER", "CI_JOB_ID", "BUILDKITE_BUILD_NUMBER", "BUILD_NUMBER")
_BRANCH = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH", "GIT_BRANCH")


def _variable(names: tuple[str, ...]) -> str:
    return next((text.plain(value)[:200] for name in names if (value := os.environ.get(name))), "")


def _first_line(path: str) -> str:
    with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read(4096)).partition("\n")[0].strip()
    return ""


def _checkout(folder: str) -> tuple[str, str]:
    """The top of the Git worktree that `folder` is in, and its HEAD. Running git would cost more than the call."""
    while folder not in ("", "/"):
        git = f"{folder}/.git"
        if os.path.isfile(git):  # a linked worktree, or a submodule
            git = os.path.join(folder, _first_line(git).removeprefix("gitdir: "))
        if os.path.isfile(f"{git}/HEAD"):
            return folder, _first_line(f"{git}/HEAD")[:200]
        folder = os.path.dirname(folder)
    return "", ""


def describe() -> dict[str, str]:
    """Fields of a job."""
    cwd = ""
    with suppress(OSError):  # it may have been removed
        cwd = os.getcwd()
    worktree, head = _checkout(cwd)
    detached = "" if head.startswith("ref: ") else head
    branch = "" if detached or head.endswith("/.invalid") else head.removeprefix("ref: refs/heads/")
    return {
        "cwd": cwd,
        "worktree": worktree,
        "branch": branch or _variable(_BRANCH) or detached[:8],
        "commit": _variable(_COMMIT) or detached,
        "ci_job": _variable(_CI_JOB),
        "agent": next((agent for name, agent in _AGENTS.items() if os.environ.get(name)), ""),
    }

"""The provenance of a call: its folder, checkout, agent and CI job. These are the only variables that are stored."""

import os

from gated import caller, text
from gated.lean import digest, replace, suppress
from gated.rules.job import Origin

# GitHub Actions, GitLab, Buildkite, Jenkins
_COMMIT = ("GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "GIT_COMMIT")
_CI_JOB = ("GITHUB_RUN_NUMBER", "CI_JOB_ID", "BUILDKITE_BUILD_NUMBER", "BUILD_NUMBER")
_BRANCH = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH", "GIT_BRANCH")


def _variable(names: tuple[str, ...]) -> str:
    return next((text.plain(value)[:200] for name in names if (value := os.environ.get(name))), "")


def _first_line(path: str) -> str:
    """The result is empty if the file is missing or hidden, or a damaged checkout gave its name."""
    with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read(4096)).partition("\n")[0].strip()
    return ""


def _checkout(folder: str) -> tuple[str, str]:
    """Returns the top of the Git worktree that `folder` is in, and its Git folder.

    Running git costs more than the call.
    """
    while folder not in ("", "/"):
        git = f"{folder}/.git"
        if os.path.isfile(git):  # a linked worktree, or a submodule
            git = os.path.join(folder, _first_line(git).removeprefix("gitdir: "))
        if os.path.isfile(f"{git}/HEAD"):
            return folder, git
        folder = os.path.dirname(folder)
    return "", ""


def worktree_of(folder: str) -> str:
    return _checkout(folder)[0]


def index_path(worktree: str) -> str:
    return f"{_checkout(worktree)[1]}/index"


def _commit(git: str, ref: str) -> str:
    common = os.path.join(git, _first_line(f"{git}/commondir"))
    if commit := _first_line(f"{common}/{ref}"):
        return commit[:64]
    with suppress(OSError), open(f"{common}/packed-refs", errors="replace") as file:  # there are none
        return next((line.split()[0] for line in file if line.endswith(f" {ref}\n")), "")
    return ""


def _kinds(command: list[str], label: str, product: str, cwd: str, worktree: str, git: str) -> tuple[str, ...]:
    """The digests are the same in every worktree of a repository."""
    repository = os.path.realpath(os.path.join(git, _first_line(f"{git}/commondir"))) if git else cwd
    line = "\0".join([cwd, *command]).replace(worktree, "") if worktree else "\0".join(command)
    kinds = (f"line {line}", label and f"label {label}", label and product and f"tool {product}")
    return tuple(digest(f"{repository}\0{each}", 4) for each in kinds if each)


def _checkout_digest(folder: str) -> str:
    """Git writes one of these files when it makes a worktree or a clone, and not again."""
    for path in (f"{folder}/.git/description", f"{folder}/.git"):
        if os.path.isfile(path):
            return digest(f"{folder}\0{os.stat(path).st_mtime_ns}", 3)
    return digest(folder, 3)


def as_of_now(origin: Origin) -> Origin:
    """Adds the branch and the commit that its folder has now, which a wait may have changed."""
    git = _checkout(origin.cwd)[1]
    detached, _, ref = (_first_line(f"{git}/HEAD")[:200] if git else "").partition("ref: ")
    branch = ref.removeprefix("refs/heads/").removesuffix(".invalid")  # which is all that a reftable's HEAD says
    commit = _variable(_COMMIT) or detached or (_commit(git, ref) if ref else "")
    return replace(origin, branch=branch or _variable(_BRANCH) or detached[:8], commit=commit)


def describe(command: list[str], label: str, product: str = "") -> Origin:
    """`label` may stand in for the command line, and `product` is what a known tool builds. Both may be empty."""
    cwd = ""
    with suppress(OSError):  # it may have been removed
        cwd = os.getcwd()
    worktree, git = _checkout(cwd)
    origin = Origin(
        cwd=cwd,
        worktree=worktree,
        ci_job=_variable(_CI_JOB),
        agent=caller.agent(),
        kinds=_kinds(command, label, product, cwd, worktree, git),
        checkout=_checkout_digest(worktree or cwd),
    )
    return as_of_now(origin)

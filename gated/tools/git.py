"""Git. A commit or a push is a build only where one of the repository's hooks will run."""

import os

from gated.tools import Call
from gated.tools.tool import Tool

_HOOKS = {"commit": "pre-commit", "push": "pre-push"}
_LOCATING = ("-C", "-c", "--git-dir", "--work-tree")  # Git's own options that decide where its hooks are


def _skips_the_hook(call: Call) -> bool:
    return call.has("--no-verify") or (call.words == ["commit"] and call.has("-n", "--dry-run"))


def will_run_a_hook(program: str, call: Call) -> bool:
    """Git itself is asked, since any of its settings files may move the hooks."""
    import shlex

    question = [program]
    before_the_subcommand = call.arguments[: call.arguments.index(call.words[0])]
    if any(word.partition("=")[0] in _LOCATING for word in before_the_subcommand):
        question += before_the_subcommand
    question += ["rev-parse", "--path-format=absolute", "--git-path", f"hooks/{_HOOKS[call.words[0]]}"]
    with os.popen(f"{shlex.join(question)} </dev/null 2>/dev/null") as answer:
        return os.access(answer.read().removesuffix("\n"), os.X_OK)


TOOLS = {
    "git": Tool(
        heavy="commit push",
        skip="-h --help --version",
        valued="-C -c --git-dir --work-tree --namespace -m --message -F --file --author --date -o --push-option",
        tasks="bisect merge rebase submodule",
        clusters=True,
        expand=lambda arguments: [each for each in arguments if not each.startswith(("-u", "-S"))],  # -uno has no -n
        passes=_skips_the_hook,
    )
}

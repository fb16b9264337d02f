"""JavaScript's package managers, test runners and checkers, and other tools that run a project's named scripts."""

import os
from itertools import pairwise

from gated.tools import Call
from gated.tools.tool import HELP, Tool, is_endless
from gated.tools.wrappers import WRAPPERS

_SCRIPTS = (
    "build* test* lint* typecheck* type-check* e2e* check check:* check-* "
    "*:build *:test *:lint *:typecheck *:type-check *:e2e *:check"
)
_INTERACTIVE = "test:ui test:open test:debug e2e:ui e2e:open e2e:debug test:e2e:ui test:e2e:open test:e2e:debug"
_QUESTIONS = "audit bin config doctor env info list ls outdated pm root view why"
_SCRIPT_SKIP = HELP + "--watch --watchAll --watch-all --ui --listTests"


def _scripts(*leaders: str, names: str = _SCRIPTS) -> str:
    """Returns those scripts, after each way to run one. By default, the scripts that build or check."""
    return " ".join(leader + script for leader in leaders for script in names.split())


def _vitest_watches(call: Call) -> bool:
    """Unless it is told to run once, it watches whenever it has a terminal outside CI."""
    runs_once = call.words == ["run"] or call.has("--run", "--no-watch") or call.value("--watch") == "false"
    return not runs_once and os.isatty(0) and not os.environ.get("CI")


def _bun_runs_a_file(call: Call) -> bool:
    """`bun run build/index.js` starts a program, whatever that is called."""
    script = next((each for each in call.operands if each != "run"), "")
    return "/" in script or script.endswith((".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx"))


def _nx_serves(call: Call) -> bool:
    """The words after `-t TARGET` are further targets."""
    targets = call.listed("-t", "--target", "--targets")
    return bool(targets) and any(map(is_endless, targets + call.operands[1:]))


TOOLS = {
    "npm": Tool(
        heavy="test t tst install-test it install-ci-test cit " + _scripts("run/", "run-script/"),
        endless=_scripts("run/", "run-script/", names=_INTERACTIVE),
        light="run install ci start",
        tasks="run/* run-script/* start restart install i ci rebuild",
        skip=_SCRIPT_SKIP,
        valued="--prefix -C -w --workspace --loglevel",
        forwards=True,
    ),
    "pnpm": Tool(
        heavy="t tst " + _scripts("", "run/", "run-script/", "recursive/", "recursive/run/"),
        endless=_scripts("", "run/", "run-script/", "recursive/", "recursive/run/", names=_INTERACTIVE),
        light=f"run install start {_QUESTIONS}",
        tasks="* run/* install start",
        skip=_SCRIPT_SKIP,
        valued="-C --dir -F --filter --filter-prod --reporter --loglevel",
        forwards=True,
    ),
    "yarn": Tool(
        heavy=_scripts("", "run/", "workspace/*/", "workspace/*/run/", "workspaces/run/", "workspaces/foreach/run/"),
        endless=_scripts(
            "",
            "run/",
            "workspace/*/",
            "workspace/*/run/",
            "workspaces/run/",
            "workspaces/foreach/run/",
            names=_INTERACTIVE,
        ),
        light=f"run install start {_QUESTIONS}",
        tasks="* run/* install start",
        skip=_SCRIPT_SKIP,
        valued="--cwd --include --exclude --from",
        forwards=True,
    ),
    "bun": Tool(
        heavy=_scripts("", "run/"),
        endless=_scripts("", "run/", names=_INTERACTIVE),
        light=f"run install {_QUESTIONS}",
        tasks="* run/* install",
        skip=_SCRIPT_SKIP + " --hot",
        valued="--cwd -F --filter -t --test-name-pattern --preload",
        passes=_bun_runs_a_file,
        forwards=True,
    ),
    "deno": Tool(
        heavy="test check lint compile bench " + _scripts("task/"),
        endless=_scripts("task/", names=_INTERACTIVE),
        light="task",
        tasks="task/* run",
        skip=_SCRIPT_SKIP,
        valued="--cwd -c --config",
    ),
    "node": Tool(
        heavy="--test", tasks="*", skip=_SCRIPT_SKIP, valued="--import -r --require --loader --env-file --test-reporter"
    ),
    "turbo": Tool(
        heavy=_scripts("") + " *#build *#test *#lint",
        endless="dev start watch " + _INTERACTIVE,
        tasks="*",
        skip=_SCRIPT_SKIP + " --dry --dry-run --graph",
        valued="-F --filter --cwd --concurrency",
        many=True,
    ),
    "nx": Tool(
        heavy="run-many affected " + _scripts("", "run/", names=f"{_SCRIPTS} *:build:* *:test:*"),
        skip=_SCRIPT_SKIP + " --graph",
        valued="-t --target --targets -p --projects -c --configuration --base --head",
        tasks="*",
        passes=_nx_serves,
    ),
    "next": Tool(heavy="build lint", skip=HELP),
    "mise": Tool(
        heavy=_scripts("", "run/", "r/"),
        passes=lambda call: any(is_endless(task) for before, task in pairwise(call.operands) if before == ":::"),
        endless=_scripts("", "run/", "r/", names=_INTERACTIVE),
        light="activate bin-paths doctor env hook-env install ls reshim settings trust use where which",
        tasks="*",
        skip=_SCRIPT_SKIP + " -n --dry-run",
        valued=WRAPPERS["mise"].valued,
        forwards=True,
    ),
    "vitest": Tool(
        heavy="* run related bench typecheck",
        light="list init",
        endless="watch dev",
        skip=HELP + "-v -w --watch --ui --standalone --inspect-brk --clearCache",
        valued="-t --testNamePattern -c --config -r --root --dir --project --reporter --mode --environment --pool",
        bare=True,
        products=True,
        passes=_vitest_watches,
    ),
    "jest": Tool(
        skip=HELP + "-v --watch --watchAll --watch-all --listTests --showConfig --clearCache --init",
        valued="-t --testNamePattern",
        files=True,
        bare=True,
    ),
    "playwright": Tool(
        heavy="test",
        light="install install-deps codegen open show-report show-trace",
        skip=HELP + "-V --list --debug --ui --ui-host --ui-port",
        valued="-g --grep",
    ),
    "tsc": Tool(
        skip=HELP + "-v -w --watch --all --init --showConfig --listFilesOnly", files=True, bare=True, incremental=True
    ),
    "eslint": Tool(
        skip=HELP + "-v --init --env-info --print-config --inspect-config --stdin --mcp", files=True, bare=True
    ),
}

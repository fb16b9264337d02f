"""The tools of Go, .NET, Python and JavaScript."""

from gated.tools.tool import HELP, Tool


def _scripts(*leaders: str) -> str:
    """The build and test scripts, after each way to run one."""
    return " ".join(leader + script for leader in leaders for script in ("build*", "test*", "*:build", "*:test"))


_SCRIPT_SKIP = HELP + "--watch --watchAll --watch-all --ui --listTests"
_NPM_MARKS = "npm_lifecycle_event npm_package_json"
TOOLS = {
    "go": Tool(
        heavy="build test install vet",
        light="run mod get list env fmt version help generate clean",
        skip=HELP + "-n",
        valued="-C -o -run -bench -tags -ldflags -gcflags -fuzz -fuzztime",
        passes=lambda call: call.has("-fuzz") and not call.has("-fuzztime"),
    ),
    "dotnet": Tool(
        heavy="build test publish pack msbuild vstest",
        light="run watch restore clean new add tool format",
        skip=HELP + "-? --info",
        elsewhere="*",
    ),
    "pytest": Tool(
        skip=HELP + "-V --collect-only --co --fixtures --fixtures-per-test --markers --setup-plan --cache-show "
        "-f --looponfail --pdb --trace",
        valued="-k -m -c -p -o -n",
        files=True,
        bare=True,
    ),
    "npm": Tool(
        heavy="test t tst install-test it install-ci-test cit " + _scripts("run/", "run-script/"),
        light="run install ci start",
        skip=_SCRIPT_SKIP,
        valued="--prefix -C -w --workspace --loglevel",
        forwards=True,
        marks=_NPM_MARKS,
    ),
    "pnpm": Tool(
        heavy="t tst " + _scripts("", "run/", "run-script/", "recursive/", "recursive/run/"),
        light="run install start",
        skip=_SCRIPT_SKIP,
        valued="-C --dir -F --filter --filter-prod --reporter --loglevel",
        forwards=True,
        marks=_NPM_MARKS,
    ),
    "yarn": Tool(
        heavy=_scripts("", "run/", "workspace/*/", "workspace/*/run/", "workspaces/run/", "workspaces/foreach/run/"),
        light="run install start",
        skip=_SCRIPT_SKIP,
        valued="--cwd --include --exclude --from",
        forwards=True,
        marks=_NPM_MARKS,
    ),
}

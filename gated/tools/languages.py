"""The tools of Go, .NET, Zig, Elixir, Dart and Python."""

from gated.tools.tool import HELP, Tool, is_endless
from gated.tools.wrappers import WRAPPERS

TOOLS = {
    "go": Tool(
        heavy="build run test install vet",
        light="mod get list env fmt version help generate clean",
        tasks="generate",
        skip=HELP + "-n",
        valued="-C -o -run -bench -tags -ldflags -gcflags -fuzz -fuzztime",
        incremental=True,
        passes=lambda call: call.has("-fuzz") and not call.has("-fuzztime"),
        has_a_run=True,
    ),
    "golangci-lint": Tool(heavy="run", skip=HELP, valued="-c --config"),
    "zig": Tool(
        heavy="build build/* test build-exe build-lib build-obj",
        skip=HELP + "--watch --fuzz -l --list-steps",
        valued="-p --prefix --build-file --cache-dir --summary",
        incremental=True,
    ),
    "mix": Tool(
        heavy="test test.* compile deps.compile dialyzer credo release docs coveralls* do/compile do/test",
        endless="test.watch test.interactive",
        skip=HELP + "--listen-on-stdin",
    ),
    "dart": Tool(heavy="test compile analyze run/build_runner/build run/build_runner/test", tasks="run", skip=HELP),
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
    "mypy": Tool(skip=HELP + "-V", valued="-c -m -p", files=True, bare=True, incremental=True),
    "pyright": Tool(skip=HELP + "-w --watch --createstub", valued="-p", files=True, bare=True),
    "tox": Tool(
        heavy="run r run-parallel p",
        light="list l config c devenv d exec e depends de quickstart q",
        skip=HELP + "-l -a --listenvs --listenvs-all --showconfig --devenv",
        valued="-e -c -f -m --conf --workdir --root",
        passes=lambda call: any(map(is_endless, call.listed("-e"))),
        bare=True,
    ),
    "nox": Tool(
        skip=HELP + "-l --list --list-sessions",
        valued="-s -e --session --sessions",
        files=True,
        bare=True,
        passes=lambda call: any(map(is_endless, call.listed("-s", "-e", "--session", "--sessions"))),
    ),
    "uv": Tool(
        heavy="run/build-* run/test-*",  # a project's own scripts
        tasks="sync build pip/install",
        skip=HELP,
        valued=WRAPPERS["uv"].valued,
    ),
    "pre-commit": Tool(heavy="run", skip=HELP),
    "prek": Tool(heavy="run", skip=HELP),
}

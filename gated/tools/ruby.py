"""Ruby's test runners and checkers."""

from gated.tools.tool import HELP, Tool

_RUNNER = Tool(skip=HELP + "-v --init --dry-run", files=True, bare=True)
TOOLS = {
    "rake": Tool(
        heavy="default ci test* spec* *:test *:spec build* compile* lint rubocop assets:precompile",
        skip=HELP + "-V -T --tasks -D --describe -P --prereqs -n --dry-run",
        light="*",
        tasks="*",
        valued="-f --rakefile -C --directory -I -r",
        many=True,
        bare=True,
    ),
    "rails": Tool(heavy="test t test:* spec assets:precompile", skip=HELP),
    "rspec": _RUNNER,
    "cucumber": _RUNNER,
    "rubocop": Tool(skip=HELP + "-v -V -s --stdin --lsp --init --start-server --stop-server", files=True, bare=True),
    "bin/test": _RUNNER,  # a project's own script, by a common name
    "script/test": _RUNNER,
}

"""Tools that build in a daemon, which may be in a virtual machine."""

from gated.tools.tool import HELP, Tool

_DOCKER = Tool(
    heavy="build bake image/build builder/build buildx/build buildx/b buildx/bake compose/build",
    skip=HELP + "--check --print --dry-run",
    valued="-H --host -c --context --config -l --log-level --builder -f --file -p --project-name "
    "--project-directory --profile --env-file --progress --ansi --connection -n --namespace",
    elsewhere="*",
)
TOOLS = {
    "docker": _DOCKER,
    "docker-compose": _DOCKER,
    "docker-tools": Tool(elsewhere="*"),  # what OrbStack's docker is a link to
    "podman": _DOCKER,
    "nerdctl": _DOCKER,
    "nix": Tool(heavy="build flake/check", skip=HELP + "--dry-run", elsewhere="*"),
}

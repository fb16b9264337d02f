"""Servers that a build starts and other builds then use. They are no job's, so they are never stopped."""

import os

from gated.lean import Iterator, Value


class Server(Value):
    program: str  # how the name of its process starts
    keywords: str = ""  # its command line has one of these words, or a path that ends so. With none, any line will do
    detaches: bool = True  # it calls setsid, so a process in its caller's session is only a client
    serves: str = ""  # the tools whose work it does


_GRADLE, _BAZEL = "gradle gradlew", "bazel bazelisk"
_CONTAINERS = "docker docker-compose docker-tools podman nerdctl"
SERVERS = (
    Server("java", "org.gradle.launcher.daemon.bootstrap.GradleDaemon", serves=_GRADLE),
    Server("java", "org.jetbrains.kotlin.daemon.KotlinCompileDaemon", detaches=False, serves=_GRADLE),
    Server("java", "org.mvndaemon.mvnd.common.MavenDaemon", serves="mvnd"),
    Server("java", "--detach-stdio", serves="sbt"),  # which sbt's client gives to the server that it starts
    Server("java", "A-server.jar", serves=_BAZEL),
    Server("bazel(", serves=_BAZEL),  # the same, by the title that it gives itself
    Server("buck2", "daemon", serves="buck2"),
    Server("buck2d", serves="buck2"),
    Server("dotnet", "VBCSCompiler.dll rzc.dll /nodeReuse:true", detaches=False, serves="dotnet"),
    Server("VBCSCompiler", detaches=False, serves="dotnet"),
    Server("sccache", serves="sccache"),
    Server("nix-daemon", serves="nix"),
    *(Server(name, serves=_CONTAINERS) for name in ("dockerd", "containerd", "buildkitd", "com.docker.", "OrbStack")),
    Server("com.apple.Virtu", serves=_CONTAINERS),  # macOS's virtual machines; the system cuts the name short
    Server("adb", "fork-server"),
    Server("node", "daemon/server/start.js"),  # Nx's
    Server("turbo", "daemon"),
    Server("watchman"),
    Server("tmux"),
)


def is_server(name: str, arguments: list[str] | None, *, is_detached: bool) -> bool:
    return any(matching(name, arguments, is_detached=is_detached))


def matching(name: str, arguments: list[str] | None, *, is_detached: bool) -> Iterator[Server]:
    """Yields the servers that a process is.

    Where a sandbox hides the arguments, a detached one is all that it could be.
    """
    if arguments is None:
        yield from (each for each in SERVERS if is_detached and name.startswith(each.program))
        return
    names = (name, *map(os.path.basename, arguments[:2]))  # the second is a script's
    for server in (each for each in SERVERS if is_detached or not each.detaches):
        is_its_program = any(each.startswith(server.program) for each in names)
        keywords = [
            keyword for keyword in server.keywords.split() for word in arguments if f"/{word}".endswith(f"/{keyword}")
        ]
        has_a_sure_keyword = is_detached and any(
            keyword != "daemon" for keyword in keywords
        )  # which needs no program beside it
        if has_a_sure_keyword or (is_its_program and (keywords or not server.keywords)):
            yield server


def may_be_one(name: str) -> bool:
    return any(name.startswith(server.program) for server in SERVERS)

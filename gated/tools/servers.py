"""Servers that a build starts and other builds then use. They are no job's, so they are not stopped or measured."""

import os

from gated.lean import Value


class Server(Value):
    program: str  # how the name of its process starts
    marks: str = ""  # its command line has one of these words, or a path that ends so. With none, any line will do
    detaches: bool = True  # it calls setsid, so a process in its caller's session is only a client


SERVERS = (
    Server("java", "org.gradle.launcher.daemon.bootstrap.GradleDaemon"),
    Server("java", "org.jetbrains.kotlin.daemon.KotlinCompileDaemon", detaches=False),
    Server("java", "org.mvndaemon.mvnd.common.MavenDaemon"),
    Server("java", "--detach-stdio"),  # which sbt's client gives to the server that it starts
    Server("java", "A-server.jar"),  # Bazel's
    Server("bazel("),  # the same, by the title that it gives itself
    Server("buck2", "daemon"),
    Server("buck2d"),
    Server("dotnet", "VBCSCompiler.dll rzc.dll /nodeReuse:true", detaches=False),
    Server("VBCSCompiler", detaches=False),
    Server("adb", "fork-server"),
    Server("node", "daemon/server/start.js"),  # Nx's
    Server("turbo", "daemon"),
    Server("watchman"),
    Server("tmux"),
)


def is_server(name: str, arguments: list[str] | None, *, is_detached: bool) -> bool:
    """Where a sandbox hides the arguments, a detached process that could be a server is taken for one."""
    if arguments is None:
        return is_detached and may_be_one(name)
    names = (name, *map(os.path.basename, arguments[:2]))  # the second is a script's
    for server in (each for each in SERVERS if is_detached or not each.detaches):
        is_its_program = any(each.startswith(server.program) for each in names)
        marks = [mark for mark in server.marks.split() for word in arguments if f"/{word}".endswith(f"/{mark}")]
        if is_its_program and (marks or not server.marks):
            return True
        if is_detached and any(mark != "daemon" for mark in marks):  # the others need no program to be sure
            return True
    return False


def may_be_one(name: str) -> bool:
    return any(name.startswith(server.program) for server in SERVERS)

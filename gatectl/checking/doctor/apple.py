"""Checks for those who build for Apple's platforms: waits for one simulator, and MCP servers that build."""

import json
import os
import re
import sqlite3
import time
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatectl.checking.doctor.finding import Finding, note
from gatectl.installing import agents
from gatectl.installing.agents.plan import project_folders
from gated import text
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.history import intake, store
from gated.host import simulators
from gated.rules.devices import RUNTIME, meant_by
from gated.tools import mcp

_LATELY_S = 7 * 86_400
_BUILDS = re.compile(
    r"xcode|xc-?mcp|mcpbridge|build(?!kite|er)|gradle|maven|bazel|cargo|simulator|tuist|dart", re.IGNORECASE
)


def check_simulators(gate: Gate) -> Iterator[Finding]:
    def waits(database: sqlite3.Connection) -> list[Any]:
        query = "SELECT waited_for_device FROM jobs WHERE arrived_at > ? AND waited_for_device != ''"
        return [row[0] for row in database.execute(query, (time.time() - _LATELY_S,))]

    if intake.is_due(gate):
        intake.absorb(gate, lambda _: None)
    words = store.use(waits, lambda _: None) if os.path.exists(store.path()) else []
    known, pools = simulators.listing(), Policy(gate).table("pools")
    names = [next((each.name for each in meant_by(word, known)), word.partition(RUNTIME)[0]) for word in words]
    for name in sorted({*names} - {*pools}):
        setting = text.quoted(f"pools.{name}")
        yield note(
            f"{text.count(names.count(name), 'test')} waited for {name} in the last week; with a pool they need not",
            f"make two with `xcrun simctl create NAME MODEL`, then run `gatectl set {setting} FIRST-ID,SECOND-ID`",
        )


def check_servers(_: Gate) -> Iterator[Finding]:
    for agent, path, servers in _servers():
        for name, server in servers.items():
            words = " ".join([name, *_launch_words(server)])
            is_covered = agent == "claude" and any(each in words.lower() for each in mcp.PROGRAMS)
            if _BUILDS.search(words) and not (is_covered and agents.is_set_up(agent)):
                yield note(
                    f"{agent}'s MCP server {name}, in {path}, may build outside the gate",
                    "gatectl setup claude" if is_covered else "tell the agent to build and test in its shell",
                )


def _launch_words(server: object) -> list[str]:
    """Returns the words that start it, without its folders, which may be called anything."""
    if not isinstance(server, dict) or server.get("enabled") is False:
        return []
    arguments = server["args"] if isinstance(server.get("args"), list) else []
    words = [str(each) for each in (server.get("command", ""), *arguments)]
    return [word if any(each in word.lower() for each in mcp.PROGRAMS) else os.path.basename(word) for word in words]


def _servers() -> Iterator[tuple[str, Path, dict[str, Any]]]:
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    sources = [
        ("claude", claude, ["mcpServers"]),
        ("codex", agents.AGENTS["codex"].settings_path(), ["mcp_servers"]),
    ]
    for folder in project_folders():
        sources += [
            ("claude", claude, ["projects", str(folder), "mcpServers"]),
            ("claude", folder / ".mcp.json", ["mcpServers"]),
            ("codex", folder / ".codex/config.toml", ["mcp_servers"]),
        ]
    for folder in (Path.home(), *project_folders()):
        sources += [
            ("cursor", folder / ".cursor/mcp.json", ["mcpServers"]),
            ("gemini", folder / ".gemini/settings.json", ["mcpServers"]),
        ]
    for agent, path, keys in sources:
        with suppress(OSError, ValueError, KeyError, TypeError):  # it has none, or the agent cannot read it either
            found = (tomllib if path.suffix == ".toml" else json).loads(path.read_text(encoding="utf-8-sig"))
            for key in keys:
                found = found[key]
            yield agent, path, dict(found)

"""OpenCode's plugin. It gives each shell call the variables of Codex's, and a longer time limit if it may queue."""

import json
from pathlib import Path

from gatectl.installing.agents import claude, startup
from gatectl.installing.agents.plan import Plan
from gated import settings

_OPENING = "// Written by `gatectl setup`."
_PLUGIN = """\
{opening} It leads each shell call to the gate's start-up code.
import {{ spawnSync }} from "node:child_process"
import {{ existsSync }} from "node:fs"

const startUp = {start_up}
const variables = {variables}
const hook = {hook}

// This file may be synced to a machine without gated.
function addVariables(env) {{
  if (!existsSync(startUp)) return
  const given = {{ ...process.env, ...env }}
  for (const name of ["BASH_ENV", "ZDOTDIR"]) {{
    if (given[name] && given[name] !== variables[name]) env["{theirs}" + name] = given[name]
  }}
  Object.assign(env, variables)
}}

// The wait at the gate counts against a call's time limit. The command itself is never changed.
function raiseLimit(call, cwd) {{
  const event = {{ tool_input: {{ command: call.command, timeout: call.timeout }}, cwd }}
  const answer = spawnSync(hook, {{ shell: true, input: JSON.stringify(event), timeout: 10000 }}).stdout
  if (answer?.length) call.timeout = JSON.parse(answer).hookSpecificOutput.updatedInput.timeout
}}

export const Gated = async () => ({{
  "shell.env": async (_, output) => addVariables(output.env),
  "tool.execute.before": async (input, output) => {{
    if (input.tool === "bash") raiseLimit(output.args, output.args.workdir)
  }},
}})

// OpenCode 2 calls `setup`, and OpenCode 1 calls `server`.
export default {{
  id: "gated",
  server: Gated,
  setup: async (context) => {{
    await context.shell.hook("create.before", (call) => {{
      addVariables((call.env ??= {{}}))
      if (call.timeout !== 0) raiseLimit(call, call.cwd)
    }})
  }},
}}
"""


def settings_path() -> Path:
    return Path(settings.xdg_folder("XDG_CONFIG_HOME", "~/.config"), "opencode", "opencode.json")


def instruction_files() -> list[Path]:
    """It reads Claude Code's only while it has none of its own, so a new file would hide those."""
    own, claudes = settings_path().with_name("AGENTS.md"), Path.home() / ".claude/CLAUDE.md"
    return [claudes, own] if claudes.is_file() and not own.exists() else [own]


def plan(*, wanted: bool) -> Plan:
    plugin = Plan(settings_path().with_name("plugins") / "gated.js")
    if plugin.edit.text and not plugin.edit.text.startswith(_OPENING):
        if not wanted:
            return plugin
        raise plugin.refusal("it is a plugin of your own, with the name that `setup` needs")
    plugin.edit.keeps_empty, plugin.stays = False, wanted
    plugin.edit.text = _text() if wanted else ""
    if plugin.edit.changed:
        plugin.changes = ["+ the plugin" if wanted else "- the plugin"]
    return plugin


def _text() -> str:
    values = {
        "start_up": str(startup.for_any_shell()),
        "variables": startup.variables({}),
        "hook": claude.hook_command(),
    }
    return _PLUGIN.format(
        opening=_OPENING, theirs=startup.THEIRS, **{key: json.dumps(each) for key, each in values.items()}
    )

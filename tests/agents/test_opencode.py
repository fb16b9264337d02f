"""OpenCode's plugin, called by node as OpenCode's source calls it."""

import json
import shutil

import pytest

CALL = """
import { spawnSync } from "node:child_process"
import plugin from "./gated.mjs"
const call = { command: process.argv[3], env: {} }
if (process.argv[2] === "1") {
  const hooks = await plugin.server({})
  await hooks["tool.execute.before"]({ tool: "bash" }, { args: call })
  await hooks["shell.env"]({ cwd: "." }, call)
} else {
  await plugin.setup({ shell: { hook: async (name, change) => name === "create.before" && change(call) } })
}
const { env, ...args } = call
const { status } = spawnSync("bash", ["-c", args.command], { env: { ...process.env, ...env } })
console.log(JSON.stringify({ ...args, status }))
"""


@pytest.mark.needs("node")
@pytest.mark.parametrize("version", ["1", "2"])
def test_a_build_queues_and_gets_more_time_and_no_command_is_changed(world, version):
    world.open().on_path("cargo", "true")
    world.program("gradlew", "true")
    world.ctl("setup", "opencode")
    shutil.copy(world.home / ".config/opencode/plugins/gated.js", world.root / "gated.mjs")
    (world.root / "call.mjs").write_text(CALL)
    world.call("holder").runs()

    def call(line):
        return json.loads(world.run("node", "call.mjs", version, line, env={"IOS_GATE_TIMEOUT": "0"}).stdout)

    for line in ("cargo build", "./gradlew test", "node --test"):
        assert call(line) == {"command": line, "status": 75, "timeout": 7_200_000}
    assert call("cargo --version") == {"command": "cargo --version", "status": 0}


def test_remove_takes_the_plugin_away_and_one_of_the_users_own_is_never_replaced(world):
    plugin = world.home / ".config/opencode/plugins/gated.js"
    world.ctl("setup", "opencode")
    assert "opencode" in world.run("gatectl", "doctor").stdout
    world.ctl("setup", "opencode", "--remove")
    assert not plugin.exists()
    plugin.parent.mkdir(parents=True, exist_ok=True)
    plugin.write_text("mine")
    assert "your own" in world.refusal("gatectl", "setup", "opencode") and plugin.read_text() == "mine"

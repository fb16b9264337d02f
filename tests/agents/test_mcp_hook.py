"""The hold around a call of an MCP tool, with a stand-in for the agent. test_real_mcp.py has the real one."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from gated.folders.gate import Gate
from tests.rigs.world import patched, until

# It has a server, which runs the lines that it is sent. Each line of its own input is an event for a hook.
AGENT = """
import subprocess, sys
server = subprocess.Popen([PREFIX"sh", "-c", 'eval "$(true)"; sh'], stdin=subprocess.PIPE, text=True, bufsize=1)
for line in sys.stdin:
    if line.startswith("{"):
        hook = subprocess.run(["sh", "-c", "gate-hook || exit 1"], input=line, text=True, stdout=subprocess.PIPE)
        print(hook.stdout.strip(), flush=True)
    elif line.startswith("shell "):
        print(subprocess.call(line[6:], shell=True), flush=True)
    else:
        server.stdin.write(line)
"""
CALL = {
    "tool_name": "mcp__XcodeBuildMCP__test_sim",
    "tool_use_id": "toolu_1",
    "tool_input": {"projectPath": "App.xcodeproj", "scheme": "App", "simulatorId": "U-1"},
}
MOVED = (
    'MCP tool "a/test_sim" is still running after 120s. It was moved to the background as task k42 and keeps running'
)


class Agent:
    def __init__(self, world, prefix="", **how):
        self.world, self.transcript = world, world.root / "transcript.jsonl"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = world.spawn([sys.executable, "-c", AGENT.replace("PREFIX", prefix)], **pipes, **how)

    def send(self, line):
        self.process.stdin.write(f"{line}\n")

    def hook(self, name, **fields):
        self.send(
            json.dumps({"hook_event_name": name, "session_id": "s", "transcript_path": str(self.transcript)} | fields)
        )
        return self.process.stdout.readline().strip()

    def writes_result(self, content):
        block = {"type": "tool_result", "tool_use_id": "toolu_1", "content": content}
        with self.transcript.open("a") as file:
            print(json.dumps({"message": {"content": [block]}}), file=file)


@pytest.fixture
def agent(either):
    agent = Agent(either.open())
    assert agent.hook("PreToolUse", **CALL) == "" and not either.admits()
    return agent


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("PostToolUse", CALL),
        ("PostToolUseFailure", CALL),
        ("PostToolBatch", {"tool_calls": [CALL]}),
        ("Stop", {}),
        ("SessionEnd", {}),
    ],
)
def test_it_holds_the_inputs_locks_until_an_event_ends_its_own_call(agent, name, fields):
    (job,) = agent.world.status()["running"]
    assert (job["label"], job["agent"]) == ("test_sim App", "claude")
    project = f"{agent.world.root}/App.xcodeproj"
    assert job["locks"] == [f"path {project.lower() if agent.world.is_mac else project}", "device u-1"]
    agent.hook(name, **fields, session_id="another")
    agent.hook("SubagentStop", agent_id="sub")
    assert not agent.world.admits()
    assert agent.hook(name, **fields) == "" and agent.world.admits()


def test_the_transcript_shows_an_interruption(agent):
    agent.writes_result("The tool use was rejected")
    assert until(agent.world.admits)


def test_a_call_in_the_background_keeps_its_place_until_its_task_ends(agent):
    agent.hook("PostToolUse", **CALL, tool_response=[{"type": "text", "text": MOVED}])
    agent.writes_result(MOVED)
    agent.hook("Stop")
    assert not agent.world.admits()
    with agent.transcript.open("a") as file:
        print(json.dumps({"content": "<task-notification><task-id>k42</task-id>"}), file=file)
    assert until(agent.world.admits)


def test_the_servers_call_is_nested_in_it_and_the_agents_shell_call_is_not(agent):
    line = "gate-run --timeout 0 --protect App.xcodeproj true 2>/dev/null"
    agent.send(f"{line}; echo $? > status")
    assert agent.world.number_in("status") == 0
    agent.send(f"shell {line}")
    assert agent.process.stdout.readline() == "75\n"


@pytest.mark.slow("it runs many commands in turn")
def test_it_lasts_while_the_server_goes_on_building(agent):
    agent.world.program("xcodebuild", "echo 1 > up; until [ -e stop ]; do sleep 0.05; done")
    agent.send("./xcodebuild")
    agent.world.number_in("up")
    agent.hook("PostToolUseFailure", **CALL)
    assert not agent.world.admits()
    (agent.world.root / "stop").touch()
    assert until(agent.world.admits)


@pytest.mark.parametrize(("event", "words"), [("PostToolUse", ""), ("PostToolUseFailure", "-scheme Other")])
def test_another_build_under_the_server_does_not_keep_it(agent, event, words):
    agent.world.program("xcodebuild", "echo 1 > up; until [ -e stop ]; do sleep 0.05; done")
    agent.send(f"./xcodebuild {words}")
    agent.world.number_in("up")
    agent.hook(event, **CALL)
    assert until(agent.world.admits)


def test_behind_a_prompt_that_nobody_answers_it_rests_and_keeps_its_locks(world):
    soon = "gated.rules.stages.REST_S = 1"
    world.open(2, 'quick = "20s"').start_daemon(patched(soon, program="daemon"))
    Agent(world).hook("PreToolUse", **CALL)
    world.call("one").runs()
    world.call("two", through=patched(soon)).runs()
    assert not world.admits("--slots", "0", "--protect", "App.xcodeproj")


@pytest.mark.parametrize("env", [{"IOS_GATE_TIMEOUT": "0"}, {"IOS_GATE_MAX": "many"}], ids=["timed out", "broken"])
def test_a_call_that_gets_no_place_is_refused(world, env):
    world.open().call("holder").runs()
    answer = json.loads(Agent(world, env=env).hook("PreToolUse", **CALL))["hookSpecificOutput"]
    assert answer["permissionDecision"] == "deny"
    assert answer["permissionDecisionReason"].startswith("gate-run: error: did not run: ")


@pytest.mark.parametrize("tool", ["mcp__XcodeBuildMCP__list_sims", "mcp__db__test_connection"])
def test_other_tools_pass(world, tool):
    world.open().call("holder").runs()
    assert Agent(world).hook("PreToolUse", **CALL | {"tool_name": tool}) == ""


def test_doctor_names_the_building_servers_that_no_hook_covers(world):
    known, other = {"command": "npx", "args": ["xcodebuildmcp@latest", "mcp"]}, {"command": "gradle-mcp"}
    (world.root / ".mcp.json").write_text(json.dumps({"mcpServers": {"a": known, "b": other, "c": {"command": "db"}}}))
    (world.home / ".codex").mkdir()
    (world.home / ".codex/config.toml").write_text('[mcp_servers.d]\ncommand = "xcrun"\nargs = ["mcpbridge"]\n')
    world.ctl("setup", "claude")
    lines = [line for line in world.run("gatectl", "doctor").stdout.splitlines() if "MCP server" in line]
    assert [line.split()[2:6:3] for line in lines] == [["codex's", "d,"], ["claude's", "b,"]]


def test_it_ends_with_its_call_even_if_its_process_was_killed(agent):
    gate = Gate(str(agent.world.gate))
    (name,) = os.listdir(gate.held)
    lock = f"{gate.jobs}/{name}/"
    for process in psutil.process_iter(["open_files"]):
        is_the_daemon = agent.world.daemon and process.pid == agent.world.daemon.pid
        if any(file.path.startswith(lock) for file in process.info["open_files"] or ()) and not is_the_daemon:
            process.kill()
    assert until(lambda: agent.world.status()["running"][0]["holder_dead"])
    agent.hook("PostToolUse", **CALL)
    assert until(agent.world.admits)


def test_a_server_that_runs_under_a_slotless_gate_run_is_a_server(world):
    agent = Agent(world.open(), prefix='"gate-run", "--slots", "0", ')
    until(lambda: world.status()["running"])
    agent.hook("PreToolUse", **CALL)
    agent.send("gate-run --timeout 0 --protect App.xcodeproj true; echo $? > status")
    assert world.number_in("status") == 0


@pytest.mark.parametrize("tool", ["test_sim", "build_run_sim", "test_device", "RunProject"])
def test_calls_that_leave_the_device_to_the_server_take_turns(world, tool):
    world.open(2)
    one, two = (Agent(world, env={"IOS_GATE_TIMEOUT": "0"}) for _ in range(2))
    call = {"tool_name": f"mcp__any__{tool}", "tool_use_id": "1"}
    assert one.hook("PreToolUse", **call, tool_input={"projectPath": "One.xcodeproj"}) == ""
    assert "device (" in two.hook("PreToolUse", **call, tool_input={"projectPath": "Two.xcodeproj"}, session_id="t")


@pytest.mark.slow("it waits for the gate to measure a job")
def test_two_subagents_builds_in_one_server_count_once(world):
    agent = Agent(world.open(2))
    for name in "ab":
        call = {"tool_name": "mcp__any__build_sim", "tool_input": {"projectPath": f"{name}.xcodeproj"}}
        assert agent.hook("PreToolUse", **call, tool_use_id=name, agent_id=name) == ""
    agent.send(f"""{sys.executable} -c "import time; held = b'x' * 2**27; time.sleep(99)" &""")
    until(lambda: all(job["memory_bytes"] >= 2**26 for job in world.status()["running"]))
    assert world.status()["measured_memory_bytes"] < 1.5 * 2**27

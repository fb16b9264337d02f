"""A hold around each call of an MCP tool that builds. The server runs the build, so no shim would see it.

The hold is named for the call: its session, its subagent and its own id. It ends once a hook or the transcript
shows the call to be over.
"""

import os
import re
import time
from functools import partial
from itertools import pairwise

from gated import GateError, host, settings, tools
from gated.agents.transcript import Transcript, background_task
from gated.client import hold
from gated.client.options import Options
from gated.folders import bell, meter, records
from gated.folders.gate import Gate, refusal
from gated.folders.holders import Holders
from gated.folders.policy import Policy
from gated.host.process import Process
from gated.host.tree import is_gate_run
from gated.lean import Any, digest, replace
from gated.rules.holder import Running
from gated.rules.stages import stage_of
from gated.tools import mcp
from gated.tools.wrappers import OF_ONE_COMMAND, SHELLS

LONGEST_WAIT_S = 7200  # the hook's own time limit is above this, since Claude Code would go on without it
_RELEASE_S, _POLL_S = 1.0, 0.005
_BUILDERS = ("xcodebuild", "swift-build", "swift-test", "swift-package")
_TELLING_OPTIONS = ("-project", "-workspace", "-scheme", "-derivedDataPath", "--package-path")
_BUILD_SERVICES = ("XCBBuildService", "SWBBuildService")

Event = dict[str, Any]


def _name(event: Event, *keys: str) -> str:
    return "".join(f"{digest(str(event.get(key, '')), 6)}/" for key in keys)


def _call_name(event: Event) -> str:
    return _name(event, "session_id", "agent_id", "tool_use_id")


def acquire(event: Event) -> str:
    """Waits for the call's turn. Returns why it must not run, or ""."""
    tool = event["tool_name"].rpartition("__")[2]
    if not re.match(mcp.MATCHER, event["tool_name"]) or not (command := mcp.command_for(tool, event["tool_input"])):
        return ""
    options, call = Options(), tools.read(command)
    options.stands_for, options.tool_call, options.quiet = command, _call_name(event), True
    options.take("--label", f"{tool} {call.scheme}")
    options.slots = int(call.heavy)
    options.watched, options.servers = _agent_and_servers(in_xcode=mcp.runs_in_xcode(tool))
    os.environ["CLAUDECODE"] = "1"
    try:
        gate = Gate(settings.gate_dir())
        try:
            options.is_over = partial(_is_over, gate, Transcript(event))
            options.is_still_building = partial(_is_still_building, gate, call)
            options.timeout_s = min(Policy(gate).timeout_s, LONGEST_WAIT_S)
            return hold.acquire(options, gate).message
        except OSError as error:
            raise refusal(gate, error) from error
    except GateError as error:
        return f"did not run: {error}"


def _is_over(gate: Gate, transcript: Transcript, holder: Running) -> bool:
    """A call in the background is also over once it has rested, in case the transcript does not say so."""
    if transcript.shows_the_end():
        return True
    is_in_the_background = transcript.task or records.note(gate, holder.name, records.BACKGROUND)
    return bool(is_in_the_background) and _has_rested(gate, holder)


def _has_rested(gate: Gate, holder: Running) -> bool:
    return stage_of(replace(holder, usage=records.read_usage(gate, holder.name))) == "resting"


def _is_still_building(gate: Gate, call: tools.Call, holder: Running) -> bool:
    """A server may go on with a build after its call was interrupted, or was moved to the background."""
    if _has_rested(gate, holder):
        return False
    tree = meter.trace(gate, holder, None)
    started = [pid for pid in (tree.members if tree else ()) if pid not in holder.job.servers]
    lines = (host.arguments(pid) or [] for pid in started if host.name_of(pid) in _BUILDERS)
    return any(_may_be_the_same(call, line) for line in lines)


def _may_be_the_same(own: tools.Call, line: list[str]) -> bool:
    """A build may be the call's own unless it names something else, as another subagent's does."""
    theirs = dict(pairwise(line))
    named = (each for each in _TELLING_OPTIONS if own.has(each) and each in theirs)
    return all(theirs[each].rstrip("/").endswith(os.path.normpath(own.value(each))) for each in named)


def _agent_and_servers(*, in_xcode: bool) -> tuple[int, tuple[int, ...]]:
    """The servers are all that the agent has started, but for its shell calls and its hooks."""
    table, above = host.table() or {}, host.lineage()
    agent = next(pid for pid in above if pid not in table or host.name_of(pid) not in SHELLS + OF_ONE_COMMAND)
    children = [pid for pid, each in table.items() if each.parent == agent and pid not in (os.getpid(), *above)]
    servers = host.descendants([pid for pid in children if _may_be_a_server(pid, table[pid])], host.children_in(table))
    if not in_xcode:
        return agent, tuple(servers)
    for pid, process in table.items():
        is_xcodes_service = process.name in _BUILD_SERVICES and process.parent in table
        is_xcodes_service = is_xcodes_service and table[process.parent].name == "Xcode"
        if is_xcodes_service or (process.name == "Xcode" and pid not in above):  # the agent may run in Xcode
            servers.append(pid)
    return agent, tuple(servers)


def _may_be_a_server(pid: int, process: Process) -> bool:
    """Claude Code runs each shell call through `eval`, and then asks for the folder. A server takes no slot."""
    line = " ".join(host.arguments(pid) or [])
    if is_gate_run(pid, process.name):
        return "--slots 0 " in line.replace("=", " ")
    return not (("eval " in line and "pwd -P" in line) or "gate-hook" in line)


def give_back(event: Event) -> None:
    """Ends the holds of the calls that this event shows to be over."""
    if "tool_use_id" in event:
        names = [_call_name(event)]
    elif "tool_calls" in event:
        names = [_call_name(event | call) for call in event["tool_calls"]]
    elif event["hook_event_name"] == "SessionEnd":
        names = [_name(event, "session_id")]
    else:
        names = [_name(event, "session_id", "agent_id")]
    gate = Gate(settings.gate_dir())
    holds = (each for each in Holders(gate).all if isinstance(each, Running))
    for each in [each for each in holds if each.job.tool_call.startswith(tuple(names))]:
        if background_task(event.get("tool_response")):
            records.set_note(gate, each.name, records.BACKGROUND, "yes")
        if event["hook_event_name"] == "SessionEnd" or not records.note(gate, each.name, records.BACKGROUND):
            _end(gate, each, has_succeeded=event["hook_event_name"] == "PostToolUse")


def _end(gate: Gate, holder: Running, *, has_succeeded: bool) -> None:
    if not records.ring(gate, holder.name, bell.RELEASE, hold.FINISHED if has_succeeded else ""):
        hold.end_without_its_process(gate, holder, "released", 0)
    until_s = time.monotonic() + _RELEASE_S
    while records.is_locked(gate, holder.name) and time.monotonic() < until_s:
        time.sleep(_POLL_S)

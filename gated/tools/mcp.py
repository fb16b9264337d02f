"""The MCP servers that build for Apple's platforms. Each of their tools is judged as the command that it comes to."""

import json

from gated import tools
from gated.lean import Any, Mapping, suppress
from gated.rules.devices import EVERY_DEVICE
from gated.tools import Call
from gated.tools.tool import HELP, Tool

_XCODES_OWN = (
    "BuildProject|RunAllTests|RunSomeTests|RunProject|DeviceInteractionInstallAndRun|RenderPreview|xcode_ide_call_tool"
)
# The tools of XcodeBuildMCP, MobileBuildMCP and Xcode's own server, whatever the user has called the server.
MATCHER = (
    "^mcp__.+__((build|build_run|test)_(ios_)?(sim|device|dev|macos|mac)(_(id|name|ws|proj))*"
    f"|swift_package_(build|test|run)|boot_sim|erase_sims|{_XCODES_OWN})$"
)
PROGRAMS = ("xcodebuildmcp", "mobilebuildmcp", "mcpbridge")
_DEFAULT_PHONE = "(default)"  # tests that leave their phone to the server take turns too
_OPTIONS = {
    "workspacePath": "-workspace",
    "projectPath": "-project",
    "scheme": "-scheme",
    "derivedDataPath": "-derivedDataPath",
}


def runs_in_xcode(tool: str) -> bool:
    return tool in _XCODES_OWN.split("|")


def command_for(tool: str, given: Mapping[str, Any]) -> list[str]:
    """The result is empty if the tool builds nothing. It is never run: it says which locks to take."""
    texts = {key: value for key, value in given.items() if isinstance(value, str) and value and "\0" not in value}
    device_id, name = texts.get("simulatorId") or texts.get("simulatorUuid"), texts.get("simulatorName")
    if not (device_id or name):  # the server's own defaults choose the simulator, so it may be any
        device_id = EVERY_DEVICE
    if tool == "xcode_ide_call_tool":
        return (
            command_for(remote, {}) if runs_in_xcode(remote := texts.get("remoteTool", "")) and remote != tool else []
        )
    if tool in ("boot_sim", "erase_sims"):
        return ["simctl", tool.partition("_")[0], device_id or name or ""]
    if tool.startswith("swift_package_"):
        return ["swift", "build", "--package-path", texts.get("packagePath", ".")]
    command = [
        "xcodebuild",
        *(word for key, option in _OPTIONS.items() if key in texts for word in (option, texts[key])),
    ]
    if isinstance(more := given.get("extraArgs"), list):
        command += [each for each in more if isinstance(each, str) and "\0" not in each]
    uses_a_device = "test" in tool.lower() or "run" in tool.lower()
    if not uses_a_device or "mac" in tool:
        return [*command, "build"]
    if "deviceId" in texts or "_dev" in tool:
        return [*command, "test", "-destination", f"platform=iOS,id={texts.get('deviceId', _DEFAULT_PHONE)}"]
    if "-destination" in command:
        return [*command, "test"]
    return [*command, "test", "-destination", f"id={device_id}" if device_id else f"name={name}"]


def _as_xcodebuild(call: Call) -> Call:
    """`simulator build-and-run --project-path X` is the tool build_run_sim with the input projectPath."""
    tool = "_".join(call.operands[:2]).replace("-", "_")
    if tool.endswith(("boot", "boot_sim")):
        tool = "boot_sim"
    elif tool.endswith(("erase", "erase_sims")):
        tool = "erase_sims"
    given = {_camel_case(option): values[-1] for option, values in call.options.items()}
    with suppress(ValueError, TypeError):  # the server will refuse it
        given |= json.loads(call.value("--json") or "{}")
    return tools.read(command_for(tool, given) or ["true"])


def _camel_case(option: str) -> str:
    first, *rest = option.lstrip("-").split("-")
    return first + "".join(map(str.capitalize, rest))


_CLI = Tool(
    heavy="build* test* */build* */test* */build-and-run */boot */boot-sim",
    light="mcp tools daemon init setup",
    chores="*/erase */erase-sims",
    skip=HELP,
    valued="--scheme --project-path --workspace-path --derived-data-path --package-path --simulator-name "
    "--simulator-id --device-id --configuration --json --output --extra-args",
    outputs=lambda call: _as_xcodebuild(call).outputs(),
    devices=lambda call: _as_xcodebuild(call).devices(),
)
TOOLS = {"xcodebuildmcp": _CLI, "mobilebuildmcp": _CLI}

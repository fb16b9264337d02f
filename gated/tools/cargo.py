"""Cargo, and the folder that it builds in."""

import os

from gated.lean import Any, suppress
from gated.tools import Call
from gated.tools.tool import Tool, folders_with

_COMPILERS = (
    "run r build b check c test t bench clippy doc d rustc rustdoc fix install nextest/run nextest/r nextest/list"
)
_BUILT_IN = (
    "add bench build check clean doc fetch fix help info init install metadata new package publish remove run rustc "
    "rustdoc search test tree uninstall update vendor version"
)
_MOST_ALIASES = 8
_PROFILE_FOLDERS = {"dev": "debug", "test": "debug", "bench": "release"}


def _passes(call: Call) -> bool:
    asks_version = call.has("--version") and not call.value("--version")  # install's has a value
    return asks_version or (call.words == ["clean"] and call.has("-n", "--dry-run"))


def _outputs(call: Call) -> list[str]:
    """Cargo locks the host's folder of the profile, even when it builds for another target."""
    word = "".join(call.words).replace(" ", "/")
    if word not in (*_COMPILERS.split(), "clean") or (word == "install" and not call.has("--path")):
        return []  # a plugin builds where it likes, and a download in a temporary folder
    folders = [each for each in (_target_folder(call), _build_folder(call)) if each]
    profile = call.value("--cargo-profile" if word.startswith("nextest") else "--profile")
    if call.has("-r", "--release") or (word in ("bench", "install") and not call.has("--debug")):
        profile = profile or "release"
    if word == "clean" and not (profile or call.has("-p", "--package")):
        return [f"{each}/doc" for each in folders[:1]] if call.has("--doc") else folders
    return [f"{each}/{_PROFILE_FOLDERS.get(profile or 'dev', profile)}" for each in folders]


def _target_folder(call: Call) -> str:
    if named := call.value("--target-dir") or os.environ.get("CARGO_TARGET_DIR"):
        return os.path.join(call.value("-C"), named)
    base, path = _folder_setting(call, "target-dir")
    return os.path.join(base, path) if path else (root := _root(call)) and f"{root}/target"


def _build_folder(call: Call) -> str:
    """Returns where it keeps what is half built, if that is apart.

    One named for the workspace is shared with nobody.
    """
    base, path = _folder_setting(call, "build-dir")
    path = path and path.replace("{workspace-root}", _root(call)).replace("{cargo-cache-home}", _home())
    return os.path.join(base, path) if path and "{" not in path else ""


def _folder_setting(call: Call, key: str) -> tuple[str, str]:
    """Returns the folder that it is relative to, and its value."""
    here = call.value("-C")
    settings = (each.partition("=") for each in call.options.get("--config", []))
    given = [value.strip(" '\"") for name, _, value in settings if name.strip() == f"build.{key}"]
    variable = os.environ.get(f"CARGO_BUILD_{key.upper().replace('-', '_')}")
    if named := next(filter(None, [*reversed(given), variable]), ""):
        return here, named
    for file in _settings_files(here):
        if isinstance(path := _setting(file, "build", key), str) and "\0" not in path:
            return os.path.dirname(os.path.dirname(file)), path
    return here, ""


def _root(call: Call) -> str:
    start = call.value("--path") or os.path.dirname(call.value("--manifest-path"))
    return _workspace(os.path.join(call.value("-C"), start))


def _home() -> str:
    return os.path.normpath(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))


def _settings_files(here: str) -> list[str]:
    """The first that has a setting decides."""
    folders = [*(f"{each}/.cargo" for each in folders_with(".cargo", here)), _home()]
    return [f"{folder}/{name}" for folder in folders for name in ("config", "config.toml")]


def _without_aliases(arguments: list[str]) -> list[str]:
    """An alias may stand for another, but cannot replace one of cargo's own commands."""
    for _ in range(_MOST_ALIASES):
        at = 0
        while at < len(arguments) and arguments[at].startswith(("-", "+")):
            at += 2 if arguments[at] in ("-C", "-Z", "--config", "--color") else 1
        if at >= len(arguments) or arguments[at] in _BUILT_IN.split() or not (words := _alias(arguments[at])):
            break
        arguments = [*arguments[:at], *words, *arguments[at + 1 :]]
    return arguments


def _alias(name: str) -> list[str]:
    meanings = [os.environ.get(f"CARGO_ALIAS_{name.upper().replace('-', '_')}")]
    meanings += [_setting(file, "alias", name) for file in _settings_files("")]
    meaning = next(filter(None, meanings), "")
    return [str(word) for word in meaning] if isinstance(meaning, list) else str(meaning).split()


def _workspace(start: str) -> str:
    """Returns the root of the workspace that has this folder's package, or else of the package."""
    folders = folders_with("Cargo.toml", start)
    for folder in folders:
        manifest = f"{folder}/Cargo.toml"
        if any(line.lstrip().startswith(("[workspace]", "[workspace.")) for line in _text(manifest).splitlines()):
            excluded = _setting(manifest, "workspace", "exclude")
            paths = [os.path.normpath(f"{folder}/{each}") for each in excluded] if isinstance(excluded, list) else []
            if not any(f"{folders[0]}/".startswith(f"{path}/") for path in paths):
                return folder
    return folders[0] if folders else ""


def _text(path: str) -> str:
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        return file.read()
    return ""


def _setting(path: str, table: str, key: str) -> Any:
    if key not in (content := _text(path)):  # as usual, which spares the parser's import
        return None
    import tomllib

    with suppress(ValueError, KeyError, TypeError):  # cargo will report the file's fault
        return tomllib.loads(content)[table][key]
    return None


TOOLS = {
    "cargo": Tool(
        heavy=_COMPILERS + " package publish nextest/archive llvm-cov tarpaulin mutants udeps semver-checks expand "
        "bloat criterion kani zigbuild lipo deb chef/cook hack/check hack/clippy hack/doc hack/build hack/test "
        "hack/nextest miri/test miri/nextest fuzz/build insta/test tauri/build tauri/*/build */build */test */clippy",
        light="metadata tree fmt fetch add remove rm update search info new init uninstall binstall version pkgid "
        "locate-project help watch bacon llvm-cov/report llvm-cov/clean llvm-cov/show-env llvm-cov/run "
        "fuzz/list fuzz/run",
        chores="clean",
        tasks="* watch bacon",
        skip="-h --help -V --list --explain",
        valued="-C -Z --config --color --target-dir --manifest-path --profile --cargo-profile --path --target -p "
        "--package -F --features -j --jobs -E -P -t --version --exclude --exclude-features --skip -o --output-dir "
        "--output-path --platform",
        clusters=True,
        incremental=True,
        apart=True,
        expand=_without_aliases,
        passes=_passes,
        has_a_run=True,
        outputs=_outputs,
        is_unbuilt=lambda call: not all(map(os.path.exists, _outputs(call))),
    ),
    "sccache": Tool(elsewhere="*"),
}

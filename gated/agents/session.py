"""The shell code that puts an agent's session behind the gate, and leaves the text of its commands alone."""

import os
import shlex

from gated.agents import shim

# A function is found only under the very word that was typed, so these are the usual spellings.
BY_PATH = (
    "./gradlew",
    "../gradlew",
    "android/gradlew",
    "./android/gradlew",
    "./mvnw",
    "../mvnw",
    "/usr/bin/xcodebuild",
    "/usr/bin/xcrun",
    "/usr/bin/swift",
)


def script(shims: str) -> str:
    """Any shell can read it, and more than once. Only zsh, and bash outside POSIX mode, allow / in function names."""
    folder = shlex.quote(shims)
    launcher = shlex.quote(os.path.join(os.path.dirname(shims), shim.PROGRAM))
    *by_path, xcrun = (f'function {tool} {{ {launcher} --as {tool} "$@"; }}\n' for tool in (*BY_PATH, "xcrun"))
    # xcrun finds Xcode's tools without PATH, and a shim for it may break Flutter. A function of the user's own stays.
    functions = "".join(by_path) + f"typeset -f xcrun >/dev/null || ! command -v xcrun >/dev/null || {xcrun}"
    return f"""\
case "$PATH" in {folder}:*) ;; *) export PATH={folder}:"$PATH" ;; esac
case "${{ZSH_VERSION-}}${{BASH_VERSION-}}:${{SHELLOPTS-}}" in
:* | *posix*) ;;
*) [ ! -x {launcher} ] || eval {shlex.quote(functions)} ;;
esac
"""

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


# Activating an environment puts its folder first on PATH. So before each command, the shell checks whether PATH has
# changed, and if so puts the shims back in front, with a spare shim for each tool that has appeared.
_STAY_IN_FRONT = """\
_gate_shims_first() {{
    [ "${{PATH-}}" != "${{_gate_path-}}" ] && [ -n "${{PATH-}}" ] || return 0
    local gate_rest=$PATH: gate_kept= gate_front={shims} gate_each
    while [ -n "$gate_rest" ]; do
        gate_each=${{gate_rest%%:*}} gate_rest=${{gate_rest#*:}}
        case $gate_each in {shims} | {spares}/*) ;; *) gate_kept=$gate_kept:$gate_each ;; esac
    done
    PATH=${{gate_kept#:}}
    for gate_each in {tools}; do
        if [ -e {spares}/$gate_each/$gate_each ] && command -v $gate_each >/dev/null; then
            gate_front=$gate_front:{spares}/$gate_each
        fi
    done
    PATH=$gate_front$gate_kept _gate_path=$gate_front$gate_kept
}}
"""
# What is installed while PATH stays the same is noticed after the command that installs it.
_AFTER_AN_INSTALL = "*install* | *sync*) _gate_path= ;;"
# A script that reads this through BASH_ENV gets no trap. The argument preserves $_. -T passes the trap to subshells,
# but it would also pass a RETURN trap to other functions, so it is switched off before one is set.
_BASH_TRAP = (
    f'{{ _gate_shims_first "$_"; case $BASH_COMMAND in trap*RETURN*) set +T ;; {_AFTER_AN_INSTALL} esac; }} 2>/dev/null'
)
_IN_BASH = f"case $- in *c*) set -T; trap {shlex.quote(_BASH_TRAP)} DEBUG ;; esac"
_ZSH_TRAP = f"{{ _gate_shims_first; case ${{ZSH_DEBUG_CMD-}} in {_AFTER_AN_INSTALL} esac; }} 2>/dev/null"
_IN_ZSH = f"case ${{ZSH_EXECUTION_STRING+c}} in c) TRAPDEBUG() {{ {_ZSH_TRAP}; }} ;; esac"


def script(shims: str) -> str:
    """Any shell can read it, and more than once. Only zsh, and bash outside POSIX mode, allow / in function names."""
    folder = shlex.quote(shims)
    launcher = shlex.quote(os.path.join(os.path.dirname(shims), shim.PROGRAM))
    *by_path, xcrun = (f'function {tool} {{ {launcher} --as {tool} "$@"; }}\n' for tool in (*BY_PATH, "xcrun"))
    # xcrun finds Xcode's tools without PATH, and a shim for it may break Flutter. A function of the user's own stays.
    functions = "".join(by_path) + f"typeset -f xcrun >/dev/null || ! command -v xcrun >/dev/null || {xcrun}"
    stay_in_front = _STAY_IN_FRONT.format(
        shims=folder, spares=shlex.quote(shim.spares(shims)), tools=" ".join(shim.USUAL)
    )
    return f"""\
case "$PATH" in {folder}:*) ;; *) export PATH={folder}:"$PATH" ;; esac
case "${{ZSH_VERSION-}}${{BASH_VERSION-}}:${{SHELLOPTS-}}" in
:* | *posix*) ;;
*) if [ -x {launcher} ]; then
eval {shlex.quote(functions)}
{stay_in_front}\
if [ -n "${{ZSH_VERSION-}}" ]; then eval {shlex.quote(_IN_ZSH)}; else eval {shlex.quote(_IN_BASH)}; fi
fi ;;
esac
"""

"""The shell code that puts an agent's own shell behind the gate, and leaves the text of its commands alone.

It must run in zsh, in bash 5, and in the bash 3.2 of macOS. Any other shell gets only the shims on its PATH.
"""

import os
import shlex

from gated.agents import shim, tether

# A function is found only under the very word that was typed, so these are the usual spellings.
BY_PATH = (
    "./gradlew",
    "../gradlew",
    "android/gradlew",
    "./android/gradlew",
    "./mvnw",
    "../mvnw",
    *(
        start + path
        for path in ("bin/rails", "bin/rake", "bin/rspec", "bin/test", "script/test")
        for start in ("", "./")
    ),
    "build/sbt",
    "./build/sbt",
    "/usr/bin/xcodebuild",
    "/usr/bin/xcrun",
    "/usr/bin/swift",
)
CATCHER = "_gate_catch_paths"  # the shell function that defines one for each of those
# On Apple silicon Flutter runs `arch -arm64e xcrun`, which a shim on PATH may break. mise would link its own shims to
# ours, and one for node would be in everything's way. So these go into the shell's own table of commands, and node
# only for a call that runs its tests.
OFF_PATH = ("xcrun", "mise", "node")

# Puts the shims first on PATH again, with a spare shim for each tool that an environment has brought.
_ORDER_PATH = """\
_gate_order_path() {{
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
    PATH=$gate_front$gate_kept
    for gate_each in {off_path}; do
        case $gate_each:${{BASH_EXECUTION_STRING-}}${{ZSH_EXECUTION_STRING-}} in
        xcrun:* | mise:* | node:*node\\ --test* | node:*node\\ -*\\ --test*) gate_rest={spares}/$gate_each/$gate_each ;;
        *) continue ;;
        esac
        [ -e "$gate_rest" ] && command -v $gate_each >/dev/null || continue
        if [ -n "${{ZSH_VERSION-}}" ]; then builtin hash $gate_each="$gate_rest"
        else builtin hash -p "$gate_rest" $gate_each; fi
    done
    _gate_path=$PATH
}}
"""
# So that `command -v` tells the truth, a function exists only beside its file, or if the call may soon make that.
# Its `return` keeps the shell from becoming the tool, which `tether` relies on. In POSIX mode such a name is fatal.
_CATCH_PATHS = """\
_gate_catch_paths() {{
    local gate_each gate_launcher={launcher} gate_may_come
    _gate_folder=${{PWD-}}
    case ${{SHELLOPTS-}} in *posix*) return 0 ;; esac
    for gate_each in {paths}; do
        case ${{BASH_EXECUTION_STRING-}}${{ZSH_EXECUTION_STRING-}} in
        *"-v $gate_each"* | *"type $gate_each"* | *"which $gate_each"*) gate_may_come= ;;
        *[\\&\\;]" $gate_each "*) gate_may_come=yes ;;
        *) gate_may_come= ;;
        esac
        if [ -e $gate_each ] || [ -n "$gate_may_come" ]; then
            eval "function $gate_each {{ {shell}=\\$\\$ $gate_launcher --as $gate_each \\"\\$@\\" && return; }}"
        else
            unset -f $gate_each 2>/dev/null || :
        fi
    done
}}
"""
# Its argument is the text of the next command, if that is known. Under `set -a`, scripts would inherit what it defines.
_KEEP_UP = """\
_gate_keep_up() {
    case $- in *a*) set +a; _gate_keep_up "${1-}"; set -a; return 0 ;; esac
    [ "${PATH-}" = "${_gate_path-}" ] || [ -z "${PATH-}" ] || _gate_order_path
    [ "${PWD-}" = "${_gate_folder-}" ] || _gate_catch_paths
    case ${1-} in *install* | *sync* | "hash -r"*) _gate_path= ;; *gradlew* | *mvnw*) _gate_catch_paths ;; esac
}
"""

# The last argument preserves $_. -T passes the trap to subshells. It would also pass a RETURN trap to other functions,
# so it is switched off before one is set.
_BASH_TRAP = '{ _gate_keep_up "$BASH_COMMAND" "$_"; case $BASH_COMMAND in trap*RETURN*) set +T ;; esac; } 2>/dev/null'
_IN_BASH = f"set -T; trap {shlex.quote(_BASH_TRAP)} DEBUG"


def _after(builtin: str) -> str:
    """Where there is no trap, some builtins do its work. A script that activates an environment ends with `hash -r`."""
    steps = f'builtin {builtin} "$@" || return; {{ _gate_keep_up "{builtin} $*"; _gate_keep_up; }} 2>/dev/null'
    return f"typeset -f {builtin} >/dev/null || function {builtin} {{ {steps}; }}\n"


# Under bash 3 any trap destroys PIPESTATUS, and so makes a failed build in a pipe look like a success.
_IN_BASH_3 = "".join(map(_after, ("hash", "cd", "pushd", "popd")))

# While zsh has a trap, a group such as `( cd app && server ) &` does not become its last command, and a `kill` would
# miss that. So in a call that may kill one, the trap ends before the first group.
_IN_ZSH = "".join(map(_after, ("hash", "rehash")))
_IN_ZSH += r"""_gate_after_cd() { _gate_keep_up; } 2>/dev/null
chpwd_functions+=(_gate_after_cd)
TRAPDEBUG() { {
    _gate_keep_up "${ZSH_DEBUG_CMD-}"
    case $ZSH_EVAL_CONTEXT:${ZSH_DEBUG_CMD-} in cmdarg*:[\(\{][[:space:]]* | cmdarg*\ \([[:space:]]*)
        case ${ZSH_EXECUTION_STRING-} in *\$\!* | *kill\ %*) unfunction TRAPDEBUG ;; esac ;;
    esac
} 2>/dev/null; }
"""


def script(shims: str) -> str:
    """Any shell can read it, and more than once. Only zsh, and bash outside POSIX mode, allow / in function names."""
    folder, spares = shlex.quote(shims), shlex.quote(shim.spares(shims))
    launcher = shlex.quote(os.path.join(os.path.dirname(shims), shim.PROGRAM))
    functions = (
        _ORDER_PATH.format(shims=folder, spares=spares, tools=" ".join(shim.USUAL), off_path=" ".join(OFF_PATH)),
        _CATCH_PATHS.format(launcher=shlex.quote(launcher), paths=" ".join(BY_PATH), shell=tether.SHELL),
        _KEEP_UP,
    )
    return f"""\
case "$PATH" in {folder}:*) ;; *) export PATH={folder}:"$PATH" ;; esac
case "${{ZSH_VERSION-}}${{BASH_VERSION-}}:${{SHELLOPTS-}}" in
:* | *posix*) ;;
*) if [ -x {launcher} ]; then
[ "${{BASH_ENV-}}" != "${{BASH_SOURCE-x}}" ] || unset BASH_ENV # the scripts that this shell starts get none of this
{"".join(functions)}\
_gate_order_path
_gate_catch_paths
case ${{ZSH_VERSION:+zsh}}${{BASH_VERSION-}} in
zsh*) eval {shlex.quote(_IN_ZSH)} ;;
3.*) eval {shlex.quote(_IN_BASH_3)} ;;
*) eval {shlex.quote(_IN_BASH)} ;;
esac
fi ;;
esac
"""

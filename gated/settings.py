"""The configuration: where things are, and what the settings file and the IOS_GATE_* variables say."""

import os
import time

from gated import GateError, host, text
from gated.lean import Any, Callable, suppress

Values = dict[str, Any]

MAX_SLOTS = 1000
AUTO, OFF = "auto", "off"
AUTO_QUICK_S = 20.0
QUICK_NICE, QUICK_JOBS = 10, 8  # with `quick`: the default `nice`, and the least default `max_jobs`
MAX_FILE_BYTES = 64 * 1024
_SAVING_S = 0.05
VARIABLES = {"slots": "IOS_GATE_MAX", "load": "IOS_GATE_LOAD", "timeout": "IOS_GATE_TIMEOUT"}


def _folder(variable: str) -> str:
    value = os.path.expanduser(os.environ.get(variable, ""))
    try:
        return value and os.path.abspath(value)
    except OSError as error:
        raise GateError(f"{variable} is relative, and the current folder is gone; make it absolute") from error


def xdg_folder(variable: str, default: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(default)  # XDG says to ignore a relative one


def gate_dir() -> str:
    return _folder("GATE_DIR") or host.default_gate_dir()


def lock_dir() -> str:
    return _folder("GATE_LOCK_DIR") or os.path.expanduser(host.DEFAULT_LOCK_DIR)


def file_path() -> str:
    return os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "gated", "config.toml")


def state_dir() -> str:
    return os.path.join(xdg_folder("XDG_STATE_HOME", "~/.local/state"), "gated")


def defaults() -> Values:
    return {
        "slots": 2,
        "load": (os.cpu_count() or 1) + 2.0,
        "timeout": 1800.0,
        "max_run": OFF,
        "memory": "75%",
        "max_memory": OFF,
        "qos": "off",
        "pools": {},
        "shims": {},
    }


def auto_slots(cores: int) -> int:
    return max(2, cores * 2 // 5)


def _whole(value: object, least: int, most: int) -> int | None:
    count = text.whole_number(value) if isinstance(value, str) else value
    return count if type(count) is int and least <= count <= most else None


def _amount(value: object) -> float | None:
    amount = text.number(value) if isinstance(value, str) else value
    if isinstance(amount, bool) or not isinstance(amount, int | float) or not amount >= 0:
        return None
    return float(min(amount, text.LONGEST_S))


def _time(value: object) -> float | None:
    return text.seconds(value) if isinstance(value, str) else _amount(value)


def _time_or_off(value: object) -> float | str | None:
    return _one_of(value, OFF) or _time(value) or None


def _slots(value: object) -> int | str | None:
    return AUTO if str(value).lower() == AUTO else _whole(value, 1, MAX_SLOTS)


def budget_mib(value: str, total_mib: float) -> float | None:
    """Returns 0 for no budget, and None if `value` is no budget at all."""
    if value.lower() == "off":
        return 0.0
    percent = text.number(value.removesuffix("%").strip()) if value.endswith("%") else None
    return total_mib * percent / 100 if percent and percent <= 100 else text.mebibytes(value) or None


def _memory(value: object) -> str | None:
    return value if isinstance(value, str) and budget_mib(value, 1.0) is not None else None


def _one_of(value: object, *words: str) -> str | None:
    return word if (word := str(value).lower()) in words else None


def _lists(value: object) -> dict[str, tuple[str, ...]] | None:
    if not isinstance(value, dict):
        return None
    for name, words in value.items():
        if not (isinstance(name, str) and name and name.isprintable() and isinstance(words, list | tuple) and words):
            return None
        if not all(isinstance(word, str) and word and "\0" not in word for word in words):
            return None
    return {name: tuple(dict.fromkeys(words)) for name, words in value.items()}


_A_SIZE = 'a size such as "24G", a share such as "75%", or "off"'
_A_TIME_OR_OFF = f'{text.A_TIME}, above 0, or "off"'
KEYS: dict[str, tuple[Callable[[object], object], str]] = {
    "slots": (_slots, f'a whole number from 1 to {MAX_SLOTS}, or "auto"'),
    "quick": (_time_or_off, _A_TIME_OR_OFF),
    "max_jobs": (lambda value: _whole(value, 1, MAX_SLOTS), f"a whole number from 1 to {MAX_SLOTS}"),
    "memory": (_memory, _A_SIZE),
    "max_memory": (_memory, _A_SIZE),
    "load": (lambda value: _one_of(value, OFF) or _amount(value), 'a number, 0 or more, or "off"'),
    "max_run": (_time_or_off, _A_TIME_OR_OFF),
    "timeout": (_time, text.A_TIME),
    "nice": (lambda value: _whole(value, 0, 19), "a whole number from 0 to 19"),
    "qos": (lambda value: _one_of(value, "utility", "off"), '"utility" or "off"'),
    "pools": (_lists, 'a table of lists of quoted names, such as simulators = ["UDID-1", "UDID-2"]'),
    "shims": (_lists, 'a table of lists of quoted words, such as bazel = ["build", "test"]'),
}
TABLES = ("pools", "shims")
RETIRED = ("suspend",)  # a file may still have these. They mean nothing, and the next write drops them
FLEET = "fleet"  # a table for `gated.fleet.config` alone: a slip in it must not stop other calls, or reach the cache


def checked(key: str, value: object, source: str) -> object:
    """Returns `value` in the form that the gate uses. `source` starts the message if it is wrong."""
    if key == FLEET:
        raise GateError(f"{source} cannot be set from here; write it under [{FLEET}] in {file_path()}")
    if key in RETIRED:
        raise GateError(f"{source} is no longer a setting; the gate never suspends a job")
    if key not in KEYS:
        hint = text.did_you_mean(str(key), [*KEYS, FLEET]) or f"the settings are {', '.join(KEYS)}"
        raise GateError(f"{source} is not a setting; {hint}")
    convert, expected = KEYS[key]
    result = convert(value.strip() if isinstance(value, str) else value)
    if result is None:
        _refuse_strays(key, value, source)
        raise GateError(f"{source} must be {expected}, not {value!r:.80}")
    return result


def _refuse_strays(key: str, table: object, source: str) -> None:
    if isinstance(table, dict) and (strays := sorted(table.keys() & KEYS)):
        raise GateError(f"{source} holds {strays[0]}, which is a setting; move that line above [{key}]")


def check_all(values: Values, path: str) -> Values:
    return {key: checked(key, value, f"{path}: {key}") for key, value in values.items()}


def from_variables() -> Values:
    if os.environ.get(VARIABLES["slots"], "").strip().lower() == AUTO:  # Bash gates read it too
        raise GateError(f"{VARIABLES['slots']} must be a whole number; for auto, run `gatectl set slots auto`")
    return {
        key: checked(key, value, name) for key, name in VARIABLES.items() if (value := os.environ.get(name, "").strip())
    }


def _read(path: str) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError), open(path, "rb", buffering=0) as file:
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1)
    return b""


def _is_being_saved(path: str) -> bool:
    """An editor empties or removes the file for an instant, which must not pass for the default limit."""
    for each in (path, os.path.dirname(path)):
        with suppress(OSError):
            return 0 <= time.time() - os.stat(each).st_mtime < _SAVING_S
    return False


def read_file() -> bytes:
    path = file_path()
    try:
        data = _read(path)
        if not data and _is_being_saved(path):
            time.sleep(_SAVING_S)
            data = _read(path)
    except OSError as error:
        raise GateError(f"cannot read the settings: {text.cause(error)}") from error
    if len(data) > MAX_FILE_BYTES:
        raise GateError(f"{path} is over the limit of {MAX_FILE_BYTES // 1024} KiB")
    return data


def parse(data: bytes) -> Values:
    values, path = document(data), file_path()
    _refuse_strays(FLEET, values.pop(FLEET, None), f"{path}: {FLEET}")
    return check_all({key: value for key, value in values.items() if key not in RETIRED}, path)


def document(data: bytes) -> Values:
    import tomllib

    path = file_path()
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise GateError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise GateError(f"{path} is not valid TOML: {error}") from error

"""The [fleet] table. It is read only by those who need it, and a message never repeats a value: it may be secret."""

import importlib.util
import ipaddress
import os
from typing import Any
from urllib.parse import urlsplit

from gated import GateError, settings, text
from gated.lean import Value, suppress

_LEAST_S, _MOST_S = 2, 3600  # etcd silently raises a shorter lease
_MOST_ENDPOINTS = 9
_FILES = ("ca_file", "cert_file", "key_file", "password_file")


class Config(Value):
    endpoints: tuple[str, ...]
    lease: int = 60
    prefix: str = "gated"
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    user: str = ""
    password_file: str = ""


def load() -> Config | None:
    """Returns None if there is no such table."""
    table = settings.document(settings.read_file()).get(settings.FLEET)
    if table is None:
        return None
    where = f"{settings.file_path()}: fleet"
    if not isinstance(table, dict):
        raise GateError(f"{where} must be a table; write [fleet] above its settings")
    given: settings.Values = {"endpoints": []} | table
    config = Config(**{name: _checked(name, value, f"{where}.{name:.40}") for name, value in given.items()})
    if bool(config.user) != bool(config.password_file):
        raise GateError(f"{where} has only one of user and password_file; give both")
    if config.key_file and not config.cert_file:
        raise GateError(f"{where} has a key_file but no cert_file; give both")
    if config.user and any(map(_is_in_the_open, config.endpoints)):
        raise GateError(f"{where} would send its password unencrypted; use https endpoints")
    return config


def require_extra() -> None:
    if not importlib.util.find_spec("urllib3"):
        raise GateError("fleet keys need an extra; install gated again as `gated[fleet]`")


def require() -> Config:
    require_extra()
    if config := load():
        return config
    raise GateError(
        f'fleet keys need an etcd; add [fleet] and endpoints = ["https://HOST:2379"] to {settings.file_path()}'
    )


def _checked(name: str, value: object, source: str) -> Any:
    if name not in Config.FIELDS:
        hint = text.did_you_mean(name, Config.FIELDS) or f"[fleet] takes {', '.join(Config.FIELDS)}"
        raise GateError(f"{source} is not a setting; {hint}")
    if name == "endpoints":
        urls = [*map(_endpoint, value)] if isinstance(value, list) else []
        if not (0 < len(urls) <= _MOST_ENDPOINTS and all(urls)):
            raise GateError(
                f"{source} must be a list of 1 to {_MOST_ENDPOINTS} addresses, without a user or a path; "
                'write it as ["https://HOST:2379"]'
            )
        return tuple(dict.fromkeys(urls))
    if name == "lease":
        length_s = text.seconds(str(value).strip()) or 0
        if not _LEAST_S <= length_s <= _MOST_S:
            raise GateError(f'{source} must be a time from {_LEAST_S}s to 1h; write it as "60s"')
        return int(length_s)
    if not (isinstance(value, str) and value.isprintable() and value.strip("/ ")):
        raise GateError(f"{source} must be a quoted text; correct or remove that line")
    if name not in _FILES:
        return value.strip().rstrip("/") if name == "prefix" else value
    path = os.path.join(os.path.dirname(settings.file_path()), os.path.expanduser(value))
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise GateError(f"{source} names no file that can be read; give its path, from / or ~ or the settings' folder")
    return path


def _endpoint(value: object) -> str:
    with suppress(ValueError):  # the port is no number
        url = urlsplit(value.strip().rstrip("/") if isinstance(value, str) else "")
        bare = not (url.path or url.query or url.fragment or "@" in url.netloc or " " in url.netloc)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and bare and url.netloc.isprintable():
            return url.geturl()
    return ""


def _is_in_the_open(endpoint: str) -> bool:
    url = urlsplit(endpoint)
    with suppress(ValueError):  # it is a name
        return url.scheme == "http" and not ipaddress.ip_address(url.hostname or "").is_loopback
    return url.scheme == "http" and url.hostname != "localhost"

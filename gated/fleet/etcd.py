"""etcd's JSON gateway. There, bytes are base64, long numbers are strings, and fields that are zero are left out."""

import errno
import json
from base64 import b64encode
from contextlib import suppress
from typing import Any

import urllib3

from gated import GateError, host, text
from gated.fleet.config import Config

Message = dict[str, Any]

PATIENCE_S = 2.0  # with one member, which may be suspended or cut off

# gRPC's codes. With any other, another member may do better.
NOT_FOUND, EXISTS, _STALE_TOKEN = 5, 9, 16
_REFUSALS = (3, NOT_FOUND, 7, 8, EXISTS, _STALE_TOKEN)
_OF_ONE_MEMBER = ("too many requests", "not supported for learner")  # though their codes are among those


class Unreachable(Exception):
    pass


class Refused(GateError):
    def __init__(self, endpoint: str, code: int, words: str) -> None:
        super().__init__(f"etcd at {endpoint} refuses: {words}; check [fleet] in the settings, and its user's rights")
        self.code = code


def encoded(value: str) -> str:
    return b64encode(value.encode()).decode()


def under(folder: str) -> Message:
    """Returns the range of the keys that start with `folder` and a slash."""
    return {"key": encoded(f"{folder}/"), "range_end": encoded(f"{folder}0")}


class Etcd:
    """Threads may share one."""

    def __init__(self, config: Config) -> None:
        self.endpoints = config.endpoints  # the last to answer comes first
        self._causes = dict.fromkeys(config.endpoints, "no answer")
        self._login = {"name": config.user, "password": _password(config.password_file)} if config.user else None
        self._token = ""
        self._pools = urllib3.PoolManager(
            retries=False,
            timeout=PATIENCE_S,
            maxsize=3,
            ca_certs=config.ca_file or None,
            cert_file=config.cert_file or None,
            key_file=config.key_file or None,
        )

    @property
    def trouble(self) -> str:
        causes = ", ".join(f"{endpoint} ({cause})" for endpoint, cause in self._causes.items())
        return f"etcd cannot be reached at {causes}"

    def call(self, path: str, request: Message) -> Message:
        """Calls etcd through any member.

        The request must be safe to repeat: one that timed out may have been carried out.
        """
        for endpoint in self.endpoints:
            with suppress(Unreachable):
                answer = self.call_at(endpoint, path, request)
                self.endpoints = tuple(dict.fromkeys((endpoint, *self.endpoints)))
                return answer
        raise Unreachable(self.trouble)

    def call_at(self, endpoint: str, path: str, request: Message) -> Message:
        if self._token or not self._login:
            try:
                return self._post(endpoint, path, request, self._token)
            except Refused as refusal:
                if not self._login or refusal.code in (NOT_FOUND, EXISTS):
                    raise
        self._token = self._post(endpoint, "auth/authenticate", self._login or {}, "").get("token", "")
        return self._post(endpoint, path, request, self._token)

    def _post(self, endpoint: str, path: str, request: Message, token: str) -> Message:
        try:
            response = self._send(endpoint, path, request, token)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._failure(endpoint, _cause(error)) from error
        try:
            answer: Message = dict(json.loads(response.data))
        except (ValueError, TypeError) as error:
            raise self._failure(endpoint, f"HTTP {response.status}: {_short(response.data)}") from error
        answer = dict(answer.get("result", answer))  # a stream wraps its messages, and its errors
        if "header" in answer:
            self._causes[endpoint] = "no answer"
            return answer
        fault = answer["error"] if isinstance(answer.get("error"), dict) else answer
        code, words = fault.get("grpc_code", fault.get("code")), _short(fault.get("message", "that is no etcd"))
        if code in _REFUSALS and not words.endswith(_OF_ONE_MEMBER):
            raise Refused(endpoint, code, words)
        raise self._failure(endpoint, words)

    def _failure(self, endpoint: str, cause: str) -> Unreachable:
        self._causes[endpoint] = cause
        return Unreachable(f"etcd cannot be reached at {endpoint} ({cause})")

    def await_deletion(self, key: str, since: int) -> bool:
        """Gives up after a short silence, which a watch cannot tell from a suspended member. `key` is encoded."""
        request = {"create_request": {"key": key, "start_revision": since, "filters": ["NOPUT"]}}
        with (
            suppress(urllib3.exceptions.HTTPError, OSError),  # the next call will find out why
            self._send(self.endpoints[0], "watch", request, self._token, whole=False) as response,
        ):
            return any(b'"events"' in line for line in response)
        return False

    def _send(
        self, endpoint: str, path: str, request: Message, token: str, *, whole: bool = True
    ) -> urllib3.BaseHTTPResponse:
        """This follows no redirect, which would take the password along."""
        url, headers = f"{endpoint}/v3/{path}", {"Authorization": token} if token else {}
        return self._pools.request("POST", url, json=request, headers=headers, redirect=False, preload_content=whole)


def _password(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.readline(4096).rstrip("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise GateError(f"cannot read {path} as text; save the password there as UTF-8") from error


def _short(words: object) -> str:
    return text.plain(words.decode(errors="replace") if isinstance(words, bytes) else str(words)).strip()[:120]


def _cause(error: BaseException) -> str:
    """Returns the innermost cause, since urllib3's own words are about its objects."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    words = _short(getattr(error, "verify_message", "") or getattr(error, "strerror", "") or error)
    has_no_route = isinstance(error, OSError) and error.errno == errno.EHOSTUNREACH
    return f"{words}: {host.NO_ROUTE_ADVICE}" if has_no_route and host.NO_ROUTE_ADVICE else words
